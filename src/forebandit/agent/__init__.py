"""What happens in one round."""
