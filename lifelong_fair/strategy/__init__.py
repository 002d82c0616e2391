"""What a method's author touches: `Strategy`, its rows and batches, and its state."""
