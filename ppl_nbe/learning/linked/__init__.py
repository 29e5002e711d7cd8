"""The learner of `TreeMixture`: graphs, smoothed tables with parents, and their average."""
