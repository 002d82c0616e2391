"""From columns of cells to a table of tasks."""
