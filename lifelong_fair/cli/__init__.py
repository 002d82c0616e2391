"""The lifelong-fair command."""
