"""The harness: the same rows to every learner, and the same queries to every engine."""
