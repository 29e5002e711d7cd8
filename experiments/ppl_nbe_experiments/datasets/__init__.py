"""Datasets: the paper's protocol for a table, and a catalogue of the benchmark tables."""
