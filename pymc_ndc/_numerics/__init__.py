"""Estimators on plain arrays and callables. Nothing here imports PyMC."""
