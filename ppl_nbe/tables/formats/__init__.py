"""The file formats of tables, and the steps from a grid of cells to typed columns."""
