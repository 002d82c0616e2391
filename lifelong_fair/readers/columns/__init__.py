"""Reads a column of cells as what it is: numbers, dates, categories, labels, groups or tasks."""
