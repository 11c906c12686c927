"""A reproduction of the published MoRF-AST results on the reference deck, with the `auto` method for comparison."""
