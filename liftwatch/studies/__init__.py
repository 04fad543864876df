"""What `liftwatch study` prints and draws."""
