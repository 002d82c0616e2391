"""What identifies a run, and every stored format."""
