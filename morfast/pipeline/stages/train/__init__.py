"""The stage that trains a structure's model."""
