"""What reward is to be expected, and how surely."""
