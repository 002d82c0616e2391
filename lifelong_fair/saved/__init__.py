"""A saved run at work: predicting new rows, and learning new tasks."""
