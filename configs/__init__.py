"""Example run configurations."""
