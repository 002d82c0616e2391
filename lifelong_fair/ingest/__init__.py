"""From a user's files to a table of tasks."""
