"""Accuracy and calibration on the reference deck and on other decks."""
