"""From a table to tasks to an Avalanche stream."""
