"""What a label is, what counts as fair, and the figures and intervals that follow."""
