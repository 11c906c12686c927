"""The stage that reads logger files into the store."""
