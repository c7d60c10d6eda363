"""Integrate the tested parameter out along a line, with no bias however few the nodes.

A point t lies on a line through the origin, at some quantile of a reference distribution. The
nodes are the points of that line whose quantiles differ from it by multiples of 1/K. Every node
has the same nodes, so averaging a density over them leaves its integral exactly as it was.
"""

from functools import cache

import numpy as np
from scipy import special

# Of the reference's table. Any number is unbiased, and more make the reference smoother.
KNOTS = 8192


class Lattice:
    """A randomly shifted lattice rule on lines through the origin, in `size` dimensions."""

    def __init__(self, size: int) -> None:
        self.size, self._unit = size, np.sqrt(size)
        # The reference radius is a Student-t's, a little wider than a standard normal's. Its
        # distribution function is tabulated on v = r / (r + unit), and the table is what counts.
        self._v = np.linspace(0, 1, KNOTS + 1)
        ratio = self._v[:-1] / (1 - self._v[:-1]) / (1 + 0.55 / size)
        student = np.r_[special.fdtr(size, 6 + 1.2 * size, ratio**2), 1]
        # A uniform share keeps the table strictly increasing, so that it can be inverted.
        self._cdf = 0.999 * student + 0.001 * self._v
        log_sphere = np.log(2) + size / 2 * np.log(np.pi) - special.gammaln(size / 2)
        self._log_slope = np.log(np.diff(self._cdf) * KNOTS / self._unit) - log_sphere

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points from the reference distribution."""
        direction = rng.standard_normal((count, self.size))
        v = np.interp(rng.uniform(size=count), self._cdf, self._v)
        return direction * (self._unit * v / (1 - v) / np.linalg.norm(direction, axis=1))[:, None]

    def nodes(self, t: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """(point, node, coordinate), and the log of the reference density at each node."""
        # The origin is on every line, so it is given one.
        t = np.where(t.any(axis=1, keepdims=True), t, 1e-300**0.25)
        radius = np.linalg.norm(t, axis=1, keepdims=True)
        own = np.interp(radius / (radius + self._unit), self._v, self._cdf)
        signed = (own + 1 + 2 * np.arange(count) / count) % 2 - 1
        v = np.clip(np.interp(np.abs(signed), self._cdf, self._v), 1e-100, 1 - 1e-12)
        radii = self._unit * v / (1 - v)
        log = self._log_slope[(v * KNOTS).astype(int)] + 2 * np.log1p(-v)
        log -= (self.size - 1) * np.log(radii)
        return np.copysign(radii, signed)[..., None] * (t / radius)[:, None], log


lattice = cache(Lattice)
