"""The modes stage, which identifies the modes of each window."""
