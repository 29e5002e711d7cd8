"""The default learner: many runs of EM that tune their own smoothing, averaged."""
