"""What `study` and `compare` print and draw."""
