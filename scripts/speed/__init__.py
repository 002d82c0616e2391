"""The speed benchmark behind docs/speed.md."""
