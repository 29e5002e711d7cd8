"""The commands that learn one model, and that use a saved one."""
