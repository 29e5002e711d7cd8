"""Monte Carlo engines: Gibbs, Metropolis-Hastings and likelihood weighting."""
