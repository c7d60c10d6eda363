"""A linear change of coordinates that makes a posterior roughly standard normal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

MOST_DENSE = 200


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-15 * values.max(initial=1)) ** exponent @ vectors.T


def _covariance(x: np.ndarray) -> np.ndarray:
    centred = x - x.mean(axis=0)
    return centred.T @ centred / len(x)


@dataclass(frozen=True)
class Metric:
    """x = centre + scale * L w, where L is `root` on the first coordinates and 1 on the rest."""

    centre: np.ndarray
    scale: np.ndarray
    root: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, gradient: np.ndarray, leading: int) -> "Metric":
        """Balance the draws' covariance against that of their gradients.

        For a normal posterior this is exact from few draws, however poorly they mixed. With too
        many coordinates for that, only the leading ones get a dense block.
        """
        count, size = x.shape
        spread, slope = x.std(axis=0), gradient.std(axis=0)
        with np.errstate(all="ignore"):
            scale = np.where(slope > 0, np.sqrt(spread / slope), spread)
        scale = np.where(np.isfinite(scale) & (scale > 0), scale, 1.0)
        if size > min(MOST_DENSE, count // 3) or not np.all(slope > 0):
            covariance = _covariance(x[:, :leading] / scale[:leading])
        else:
            precision = _covariance(gradient * scale) + 1e-9 * np.eye(size)
            half, inverse_half = _power(precision, 0.5), _power(precision, -0.5)
            between = _power(half @ (_covariance(x / scale) + 1e-9 * np.eye(size)) @ half, 0.5)
            covariance = inverse_half @ between @ inverse_half
        # A QR factor cannot fail on a nearly singular matrix, as Cholesky's would.
        upper = np.linalg.qr(_power(covariance, 0.5), mode="r")
        return cls(x.mean(axis=0), scale, upper.T * np.sign(np.diag(upper)))

    @property
    def dense(self) -> bool:
        return len(self.root) == len(self.scale)

    @cached_property
    def log_det(self) -> float:
        return float(np.log(self.scale).sum() + np.log(np.diag(self.root)).sum())

    @cached_property
    def _inverse_root(self) -> np.ndarray:
        return np.linalg.inv(self.root)

    def _times(self, w: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        if self.dense:
            return w @ matrix
        return np.concatenate([w[:, : len(matrix)] @ matrix, w[:, len(matrix) :]], axis=1)

    def stretch(self, w: np.ndarray) -> np.ndarray:
        return self._times(w, self.root.T) * self.scale

    def colour(self, w: np.ndarray) -> np.ndarray:
        return self.centre + self.stretch(w)

    def whiten(self, x: np.ndarray) -> np.ndarray:
        return self._times((x - self.centre) / self.scale, self._inverse_root.T)

    def white_gradient(self, gradient: np.ndarray) -> np.ndarray:
        return self._times(gradient * self.scale, self.root)

    def coloured_gradient(self, gradient: np.ndarray) -> np.ndarray:
        return self._times(gradient, self._inverse_root) / self.scale

    def given_first(self, count: int) -> "Metric":
        """The metric of the other coordinates, given the first `count` at their centre."""
        return Metric(self.centre[count:], self.scale[count:], self.root[count:, count:])

    def moved(self, shift: np.ndarray, log_scale: np.ndarray) -> "Metric":
        """The metric whose `colour(w)` is this one's `colour(shift + exp(log_scale) * w)`."""
        factor, size = np.exp(log_scale), len(self.root)
        scale = np.r_[self.scale[:size], self.scale[size:] * factor[size:]]
        return Metric(self.colour(shift[None])[0], scale, self.root * factor[:size])
