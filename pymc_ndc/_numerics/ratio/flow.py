"""One invertible layer on whitened coordinates, with the gradients that fitting it needs.

The leading coordinates get an affine map. The rest (group effects, mostly) are scaled and shifted
by smooth functions of the leading ones, because that is how they depend on a slope or a spread.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

# Each weight takes draws to fit, so only the first leading coordinates have their products among
# the features (21 of them), and only the first so many set the others' scales.
MAX_QUADRATIC, MAX_SCALING = 6, 14
# Up to so many other coordinates get a full linear map, whose weights grow as their square.
MAX_MIXED = 40
# So many group effects pin the leading coordinates down, and curves in those would fit only noise.
MAX_CURVED = 2000
# Features level off at this many standard deviations: far from the draws, a quadratic or an
# exponential would run away.
SATURATION = 8


def _squared(leading: int, rest: int) -> int:
    """How many of the leading coordinates have their products among the features."""
    return min(leading, MAX_QUADRATIC) if rest <= MAX_CURVED else 0


class Weights(NamedTuple):
    """The parameters of a `Flow`. All zero is the identity."""

    affine: np.ndarray  # (1 + leading, leading)
    log_scale: np.ndarray  # (1 + scaling features, rest)
    shift: np.ndarray  # (features, rest)
    mix: np.ndarray  # (rest, rest), or empty

    @classmethod
    def zeros(cls, leading: int, rest: int) -> Weights:
        top, mixed = _squared(leading, rest), rest if rest <= MAX_MIXED else 0
        return cls(
            np.zeros((1 + leading, leading)),
            np.zeros((1 + min(leading, MAX_SCALING), rest)),
            np.zeros((1 + leading + top * (top + 1) // 2, rest)),
            np.zeros((mixed, mixed)),
        )

    def flat(self) -> np.ndarray:
        return np.concatenate([part.ravel() for part in self])

    def like(self, flat: np.ndarray) -> Weights:
        """Weights of these shapes, from a flat vector."""
        pieces = np.split(flat, np.cumsum([part.size for part in self])[:-1])
        return Weights(*(piece.reshape(part.shape) for piece, part in zip(pieces, self)))

    def free(self) -> np.ndarray:
        """Which weights are fitted. Triangular matrices leave no rotation for noise to drive."""
        ones = self.like(np.ones(self.flat().size))
        ones.affine[1:], ones.mix[:] = np.triu(ones.affine[1:]), np.triu(ones.mix)
        ones.log_scale[0] = not self.mix.size
        return ones.flat() > 0

    def draws_to_fit(self) -> int:
        """Several draws for each weight that one coordinate has."""
        rest = len(self.shift) + len(self.log_scale) + len(self.mix) if self.shift.size else 0
        return max(96, 6 * len(self.affine), 10 * rest)


def _saturated(first: np.ndarray) -> np.ndarray:
    return first / np.sqrt(1 + first**2 / SATURATION**2)


@dataclass(frozen=True)
class Flow:
    """A normalising flow of one affine coupling layer."""

    weights: Weights

    @property
    def leading(self) -> int:
        return self.weights.affine.shape[1]

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, ...]:
        return np.triu_indices(_squared(self.leading, self.weights.shift.shape[1]))

    @cached_property
    def _matrices(self) -> list[np.ndarray]:
        """The linear maps of the leading coordinates, and of the rest."""
        return [np.eye(len(part)) + part for part in (self.weights.affine[1:], self.weights.mix)]

    @cached_property
    def _inverses(self) -> list[np.ndarray]:
        return [np.linalg.inv(matrix) for matrix in self._matrices]

    @cached_property
    def _log_det(self) -> float:
        return float(sum(np.log(np.diag(matrix)).sum() for matrix in self._matrices))

    def _features(self, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the rest's shift, and their log scale, are linear in."""
        (i, j), soft, ones = self._pairs, _saturated(first), np.ones((len(first), 1))
        products = (soft[:, i] * soft[:, j] - (i == j)) / np.sqrt(1 + (i == j))
        return np.hstack([ones, first, products]), np.hstack([ones, soft[:, :MAX_SCALING]])

    def _mixed(self, rest: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        return rest @ matrix if len(matrix) else rest

    def forward(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The image of w, and the log determinant of the Jacobian there."""
        first, rest = w[:, : self.leading], w[:, self.leading :]
        moved = self.weights.affine[0] + first @ self._matrices[0]
        if not rest.size:
            return moved, np.full(len(w), self._log_det)
        shifting, scaling = self._features(first)
        log_scale = scaling @ self.weights.log_scale
        rest = self._mixed(np.exp(log_scale) * rest, self._matrices[1])
        rest += shifting @ self.weights.shift
        return np.hstack([moved, rest]), self._log_det + log_scale.sum(axis=1)

    def inverse(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The point that maps to y, and the same log determinant as `forward`."""
        first = (y[:, : self.leading] - self.weights.affine[0]) @ self._inverses[0]
        if y.shape[1] == self.leading:
            return first, np.full(len(y), self._log_det)
        shifting, scaling = self._features(first)
        log_scale = scaling @ self.weights.log_scale
        rest = self._mixed(y[:, self.leading :] - shifting @ self.weights.shift, self._inverses[1])
        return np.hstack([first, rest * np.exp(-log_scale)]), self._log_det + log_scale.sum(axis=1)

    def _backward(self, w: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, ...]:
        """Both sets of features, the scale, and the gradients in the rest and their log scale."""
        shifting, scaling = self._features(w[:, : self.leading])
        scale = np.exp(scaling @ self.weights.log_scale)
        to_rest = self._mixed(score[:, self.leading :], self._matrices[1].T) * scale
        return shifting, scaling, scale, to_rest, to_rest * w[:, self.leading :] + 1

    def weight_gradient(self, w: np.ndarray, score: np.ndarray) -> np.ndarray:
        """Gradient in the weights of mean(log q(y) + log det), where `score` is ∇ log q at y."""
        count, leading = len(w), self.leading
        shifting, scaling, scale, _, to_log_scale = self._backward(w, score)
        affine = shifting[:, : 1 + leading].T @ score[:, :leading] / count
        affine[1:] += np.diag(1 / np.diag(self._matrices[0]))
        mix = np.diag(1 / np.diag(self._matrices[1]))
        if len(mix):
            mix += (scale * w[:, leading:]).T @ score[:, leading:] / count
        shift = shifting.T @ score[:, leading:] / count
        return Weights(affine, scaling.T @ to_log_scale / count, shift, mix).flat()

    def point_gradient(self, w: np.ndarray, score: np.ndarray) -> np.ndarray:
        """Gradient in w of log q(y) + log det."""
        leading, (i, j) = self.leading, self._pairs
        first, (*_, to_rest, to_log_scale) = w[:, :leading], self._backward(w, score)
        soft, to_features = _saturated(first), score[:, leading:] @ self.weights.shift.T
        to_products, unit = to_features[:, 1 + leading :] / np.sqrt(1 + (i == j)), np.eye(leading)
        to_soft = to_products * soft[:, j] @ unit[i] + to_products * soft[:, i] @ unit[j]
        to_soft[:, :MAX_SCALING] += to_log_scale @ self.weights.log_scale[1:].T
        to_first = score[:, :leading] @ self._matrices[0].T + to_features[:, 1 : 1 + leading]
        to_first += to_soft * (1 + first**2 / SATURATION**2) ** -1.5
        return np.hstack([to_first, to_rest])

    def pushed_score(self, w: np.ndarray, own: np.ndarray) -> np.ndarray:
        """The score at y of the image of a density whose score at w is `own`."""
        leading, score = self.leading, np.zeros(w.shape)
        scale = self._backward(w, score)[2]
        score[:, leading:] = self._mixed(own[:, leading:] / scale, self._inverses[1].T)
        remainder = own - self.point_gradient(w, score)
        score[:, :leading] = remainder[:, :leading] @ self._inverses[0].T
        return score
