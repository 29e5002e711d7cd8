"""Learning a mixture from a table."""
