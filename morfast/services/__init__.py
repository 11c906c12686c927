"""One-off operations behind the commands."""
