"""What in a table would flatter a model or mislead a reader."""
