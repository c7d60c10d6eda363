"""A linear change of coordinates that makes a posterior roughly standard normal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .density import HUGE, Unreliable

# With more coordinates, a dense matrix's cubic cost to fit outweighs the steps that it saves.
MAX_DENSE = 200
UNDEFINED_AT_DRAWS = "the model's density or gradient is undefined at its own draws."


def moderate(x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Which rows can be squared and summed without overflow."""
    return np.asarray((np.abs(x) < HUGE).all(axis=1) & (np.abs(gradient) < HUGE).all(axis=1))


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    """A power of a symmetric matrix, with eigenvalues kept above rounding."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-15 * values.max(initial=1)) ** exponent @ vectors.T


def _covariance(x: np.ndarray) -> np.ndarray:
    centred = x - x.mean(axis=0)
    return centred.T @ centred / len(x)


def _balanced_root(x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """A lower root of the geometric mean of x's covariance and the gradient's precision."""
    jitter = 1e-9 * np.eye(x.shape[1])
    covariance, precision = _covariance(x) + jitter, _covariance(gradient) + jitter
    if np.all(np.diag(precision) > 2e-9):
        half, inverse_half = _power(precision, 0.5), _power(precision, -0.5)
        covariance = inverse_half @ _power(half @ covariance @ half, 0.5) @ inverse_half
    # A QR factor cannot fail on a nearly singular matrix, as Cholesky's would.
    upper = np.linalg.qr(_power(covariance, 0.5)).R
    return upper.T * np.sign(np.diag(upper))


def _balanced_scale(x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """`_balanced_root` for independent coordinates. It is 1 where nothing varies."""
    spread, slope = x.std(axis=0), gradient.std(axis=0)
    with np.errstate(all="ignore"):
        scale = np.where(slope > 0, np.sqrt(spread / slope), spread)
    return np.where(np.isfinite(scale) & (scale > 0), scale, 1.0)


def _regression(first: np.ndarray, rest: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The slopes of each of the `rest` on the centred `first` coordinates.

    A coordinate's own gradient is uncorrelated with those, so it serves as a control variate. For
    normal group effects it takes out all the noise.
    """
    solver = np.linalg.pinv(first, 1e-10)
    rest, gradient = rest - rest.mean(axis=0), gradient - gradient.mean(axis=0)
    slopes, gradient_slopes = solver @ rest, solver @ gradient
    unexplained = gradient - first @ gradient_slopes
    weights = (rest * unexplained).sum(axis=0) / ((unexplained**2).sum(axis=0) + 1e-300)
    return slopes - weights * gradient_slopes


@dataclass(frozen=True)
class Metric:
    """An affine map from whitened coordinates w: the sampler's mass matrix, with a centre.

    x = centre + scale * L w. The lower-triangular L is `root` on the first coordinates. On the rest
    it is the identity, plus `ridge`, their regression on the first.
    """

    centre: np.ndarray
    scale: np.ndarray
    root: np.ndarray
    ridge: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, gradient: np.ndarray, leading: int) -> Metric:
        """Balance the draws' covariance against that of their gradients.

        For a normal posterior this is exact from few draws, however poorly they mixed. With too
        many coordinates for a dense matrix, the rest are taken as independent given the leading.
        """
        if not (kept := moderate(x, gradient)).all():
            if kept.sum() < 2:
                raise Unreliable(UNDEFINED_AT_DRAWS)
            x, gradient = x[kept], gradient[kept]
        (count, size), centre = x.shape, x.mean(axis=0)
        k = size if size <= min(MAX_DENSE, count // 3) else leading
        scale = _balanced_scale(x[:, :k], gradient[:, :k])
        first, rest, rest_gradient = (x[:, :k] - centre[:k]) / scale, x[:, k:], gradient[:, k:]
        slopes = _regression(first, rest, rest_gradient)
        root = _balanced_root(first, gradient[:, :k] * scale + rest_gradient @ slopes.T)
        rest_scale = _balanced_scale(rest - first @ slopes, rest_gradient)
        return cls(centre, np.r_[scale, rest_scale], root, root.T @ slopes / rest_scale)

    @cached_property
    def log_det(self) -> float:
        return float(np.log(self.scale).sum() + np.log(np.diag(self.root)).sum())

    def _forwards(self, w: np.ndarray, root: np.ndarray, ridge: np.ndarray) -> np.ndarray:
        """L w, for the L that `root` and `ridge` make."""
        if not ridge.shape[1]:
            return w @ root.T
        first = w[:, : len(root)]
        return np.hstack([first @ root.T, w[:, len(root) :] + first @ ridge])

    def _backwards(self, g: np.ndarray, root: np.ndarray, ridge: np.ndarray) -> np.ndarray:
        """Lᵀ g."""
        if not ridge.shape[1]:
            return g @ root
        rest = g[:, len(root) :]
        return np.hstack([g[:, : len(root)] @ root + rest @ ridge.T, rest])

    @cached_property
    def _inverse(self) -> tuple[np.ndarray, np.ndarray]:
        inverse = np.linalg.inv(self.root)
        return inverse, -inverse.T @ self.ridge

    def stretch(self, w: np.ndarray) -> np.ndarray:
        """A whitened displacement, as one of x."""
        return self._forwards(w, self.root, self.ridge) * self.scale

    def colour(self, w: np.ndarray) -> np.ndarray:
        """The inverse of `whiten`."""
        return self.centre + self.stretch(w)

    def whiten(self, x: np.ndarray) -> np.ndarray:
        return self._forwards((x - self.centre) / self.scale, *self._inverse)

    def white_gradient(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient in x, as one in w."""
        return self._backwards(gradient * self.scale, self.root, self.ridge)

    def coloured_gradient(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient in w, as one in x."""
        return self._backwards(gradient, *self._inverse) / self.scale

    def given_first(self, count: int) -> Metric:
        """The metric of the other coordinates, given the first `count` at their centre."""
        ridge = self.ridge[count:, max(0, count - len(self.root)) :]
        return Metric(self.centre[count:], self.scale[count:], self.root[count:, count:], ridge)

    def padded(self, size: int) -> Metric:
        """With further coordinates, which are standard and independent."""
        more = 0, size - len(self.scale)
        scale, ridge = (
            np.pad(self.scale, more, constant_values=1),
            np.pad(self.ridge, [(0, 0), more]),
        )
        return Metric(np.pad(self.centre, more), scale, self.root, ridge)

    def moved(self, shift: np.ndarray, log_scale: np.ndarray) -> Metric:
        """The metric whose `colour(w)` is this one's `colour(shift + exp(log_scale) * w)`."""
        first, rest = np.split(np.exp(log_scale), [len(self.root)])
        scale = self.scale * np.r_[np.ones(len(first)), rest]
        ridge = first[:, None] * self.ridge / rest
        return Metric(self.colour(shift[None])[0], scale, self.root * first, ridge)
