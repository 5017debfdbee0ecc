"""Whether the expert is worth asking."""
