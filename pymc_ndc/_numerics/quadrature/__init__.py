"""Integrals that need no draws of a posterior."""
