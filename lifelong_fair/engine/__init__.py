"""Trains and scores a strategy: in memory, over a stream, or on from a saved run."""
