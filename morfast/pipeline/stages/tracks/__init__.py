"""The tracks stage, which follows the identified modes from window to window."""
