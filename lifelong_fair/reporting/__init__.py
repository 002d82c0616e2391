"""Shows a run: in the terminal and in W&B."""
