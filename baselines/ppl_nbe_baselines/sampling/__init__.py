"""Monte Carlo engines: Markov chains, importance sampling and annealing."""
