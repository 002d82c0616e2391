"""Measures a saved model on any files, for a reader who is not a researcher."""
