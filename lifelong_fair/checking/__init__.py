"""Tests any strategy against the contract."""
