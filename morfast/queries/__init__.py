"""Read-only views of the store, shared by the stages, the API and the report."""
