"""Shows a run: in the terminal, in W&B and in other loggers."""
