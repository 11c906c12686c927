"""The estimators behind `fit`'s methods."""
