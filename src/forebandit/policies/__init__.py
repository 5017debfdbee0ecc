"""Which arm to play."""
