"""What counts as fair."""

DEFAULT_BUDGET = 0.05
