"""The naive Bayes mixture, and exact inference in it."""
