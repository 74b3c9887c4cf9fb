"""A long run on standby."""
