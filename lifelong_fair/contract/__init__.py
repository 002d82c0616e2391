"""What a strategy is, and what the runner hands it."""
