"""The simulated structures. Each is linear, and differs a little from the model that morfast is given."""
