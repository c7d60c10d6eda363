"""Fisher information from simulated data, and its mean over a posterior."""
