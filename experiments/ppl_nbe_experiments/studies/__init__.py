"""Studies: many comparisons, as a grid of cells that can be run anywhere and resumed."""
