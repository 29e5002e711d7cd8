"""The mixture with links inside its components: the model, and exact inference in it."""
