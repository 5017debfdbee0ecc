"""What context is coming."""
