"""Finds and opens files, and gives each one's table as a `Sheet`."""
