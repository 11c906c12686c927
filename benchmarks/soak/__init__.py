"""A soak test: a record arrives in increments while the services that process it are killed at random."""
