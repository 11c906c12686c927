"""The separation of sustained load from drift and thermal response."""
