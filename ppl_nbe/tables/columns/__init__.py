"""What one column holds, and whether a model should use it."""
