"""Importance sampling, for densities of a few coordinates and any shape."""
