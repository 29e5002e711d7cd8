"""Convergence diagnostics for draws of categorical variables, and their hand-over to ArviZ."""
