"""Markov chains on a density: the sampler, its diagnostics, and a posterior's supply of draws."""
