"""What instance types cost."""
