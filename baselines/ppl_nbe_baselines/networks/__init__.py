"""Networks as immutable values."""
