"""Walks a strategy through a stream, under the protocol."""
