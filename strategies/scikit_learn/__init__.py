"""A scikit-learn classifier as the scorer under a correction."""
