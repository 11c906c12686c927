"""How morfast's objects show in a notebook: HTML summaries and Matplotlib plots of labelled arrays."""
