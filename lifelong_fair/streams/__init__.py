"""From a table of tasks to split, encoded Avalanche streams."""
