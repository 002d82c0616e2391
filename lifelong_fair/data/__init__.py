"""Benchmarks, splits, encodings, the stream and its Avalanche view."""
