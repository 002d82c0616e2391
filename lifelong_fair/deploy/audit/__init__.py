"""``lifelong-fair audit``: a saved model measured on any files."""
