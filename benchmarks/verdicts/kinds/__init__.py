"""The kinds of case: how each is simulated, and which actions are right for it."""
