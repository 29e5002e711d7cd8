"""Queries, answers, and the protocol that every inference engine follows."""
