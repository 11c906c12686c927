"""The stage that turns raw readings into aligned frames of response."""
