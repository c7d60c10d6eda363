"""Run a PyTensor graph, and its gradient, on many points at once with NumPy.

Compiling a model costs about as much as sampling it, and a test should cost less. So graphs are
interpreted instead, on batches large enough to hide the interpreter's overhead.
"""

from .external import External
from .program import Program
from .sampling import operations
from .step import Step, elemwise_name, is_rng, library_name

__all__ = ["External", "Program", "Step", "elemwise_name", "is_rng", "library_name", "operations"]
