"""Worker processes, and the signals that stop them. Nothing here imports torch."""
