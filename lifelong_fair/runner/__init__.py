"""The loop that trains a strategy on a stream, and a run's evaluation."""
