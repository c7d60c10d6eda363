"""Everything that touches the internals of PyMC and PyTensor."""
