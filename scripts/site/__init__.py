"""What turns the manual into a site."""
