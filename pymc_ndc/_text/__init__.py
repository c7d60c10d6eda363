"""Hypotheses as text, parsed into trees. It imports neither PyMC nor PyTensor."""
