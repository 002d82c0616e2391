"""Entering the board: packing a strategy with its records, and verifying what was packed."""
