"""From a user's files, images and text to a table of tasks."""
