"""The ratio of two densities' integrals, which is a Bayes factor."""
