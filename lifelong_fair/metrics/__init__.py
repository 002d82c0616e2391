"""Kinds of label, criteria, figures from counts, the frontier, and intervals."""
