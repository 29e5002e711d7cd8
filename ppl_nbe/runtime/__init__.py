"""Compilation, threads and files: what the rest runs on."""
