"""Virtual sensing: from a few readings to the posterior of the whole field.

The starting point is MoRF-AST (Feng, Li, Zhong, Yang and Wang, arXiv:2608.24531). Its steps are in these modules:

1. Field scaling, and 2. the POD basis z ≈ z̄ + Φc: `reduction.pod`.
3. The observation model y = b + Ac + ε: `reduction.observation_model`.
4. The Gaussian reference: `posterior.linear_gaussian`.
5. MoRF, flow matching on the whitened residual: `estimators.morf`.
6. The scale of operation α: `adaptation.scale_likelihood`.
7. AST, the Bures map to that scale: `adaptation.transport`.
8. The weighting of the history by regime: `model`, which calls `morfast.regimes`.

`estimators.auto` replaces step 5 by one pass through a network, and adds to steps 6 and 7.
`estimators.windowed` and `estimators.temporal` use the neighbouring frames too, if the source is a time series.
"""
