"""The Markov chains behind Gibbs and Metropolis-Hastings sampling."""
