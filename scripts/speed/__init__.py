"""The speed benchmark behind the timings in docs/results.md."""
