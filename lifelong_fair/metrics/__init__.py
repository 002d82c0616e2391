"""Accuracy and fairness figures, from counts of outcomes."""
