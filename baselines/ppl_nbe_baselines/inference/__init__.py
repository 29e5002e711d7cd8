"""Conditioning a network on a query, and the deterministic engines that start from it."""
