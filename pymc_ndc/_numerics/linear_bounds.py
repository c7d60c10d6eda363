"""Linear forms with bounds: which are independent, and whether any point meets the bounds."""

import numpy as np
from scipy import optimize

from .box import Box

# Between rows of unit length. It is above what Newton's method leaves of an error in a plane.
TOLERANCE = 1e-7
# The room that the solver can tell from none, in units in which the variables' spreads are about 1.
MIN_ROOM = 1e-6


def independent(forms: np.ndarray) -> list[int]:
    """The rows that are no combination of those before them."""
    kept, basis = list[int](), np.empty((0, forms.shape[1]))
    for i, row in enumerate(forms):
        length = np.linalg.norm(rest := row - basis @ row @ basis)
        if length > TOLERANCE * np.linalg.norm(row):
            kept, basis = [*kept, i], np.vstack([basis, rest / length])
    return kept


def interior_point(forms: np.ndarray, bounds: Box, support: Box | None = None) -> np.ndarray | None:
    """A point x with forms @ x inside the bounds and not on them, if there is one.

    Bounds that are equal, or nearly, fix their form. x may be on an edge of its `support`.
    """
    used, support = bounds.has_bound, support or Box.everything(forms.shape[1])
    lengths = np.linalg.norm(forms[used], axis=1)
    unit, lower, upper = (x[used].T / lengths for x in (forms, bounds.lower, bounds.upper))
    thin = upper - lower < 4 * MIN_ROOM
    below, above = np.isfinite(lower) & ~thin, np.isfinite(upper) & ~thin
    faces = np.vstack([-unit.T[below], unit.T[above]])
    # The last variable is the least distance to a face, and is made as large as 1.
    found = optimize.linprog(
        -np.eye(forms.shape[1] + 1)[-1],
        np.c_[faces, np.ones(len(faces))],
        np.r_[-lower[below], upper[above]],
        np.c_[unit.T[thin], np.zeros(thin.sum())],
        (lower[thin] + upper[thin]) / 2,
        [*zip(support.lower, support.upper), (0, 1)],
    )
    return found.x[:-1] if found.success and found.x[-1] > MIN_ROOM else None
