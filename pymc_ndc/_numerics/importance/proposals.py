"""Densities that can be both drawn from and evaluated, for importance sampling."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ..density import HUGE, spread_out

# Of each coordinate's histogram. Its draws, its prior and each far side get a few dozen.
BINS = 128
# The far part of a defensive proposal reaches this many powers of ten beyond the draws' spread.
DECADES = 5
# Each component of a mixture is a Student-t with so many degrees of freedom, and a share of Cauchy.
DEGREES, CAUCHY_SHARE = 8, 0.1
# Halvings of the points, for 32 components. More would follow a shape better, at a cost to each
# proposal.
SPLITS = 5
# Few are needed, because the weights correct whatever the fit lacks.
EM_STEPS = 6


def log_student(squares: np.ndarray, df: float, size: int) -> np.ndarray:
    """A standard multivariate Student-t's log density, at these squared distances."""
    constant = special.gammaln((df + size) / 2) - special.gammaln(df / 2)
    return constant - size / 2 * np.log(df * np.pi) - (df + size) / 2 * np.log1p(squares / df)


class Proposals(NamedTuple):
    """For each of many integrals, the map from a standard point u to `centre + root @ u`."""

    centre: np.ndarray
    root: np.ndarray

    def take(self, which: np.ndarray) -> Proposals:
        return Proposals(self.centre[which], self.root[which])

    def colour(self, u: np.ndarray) -> np.ndarray:
        return self.centre[:, None] + u @ self.root.mT

    @property
    def log_det(self) -> np.ndarray:
        return np.asarray(np.linalg.slogdet(self.root)[1])


@dataclass(frozen=True)
class Defensive:
    """A heavy-tailed proposal that covers the draws in hand, the prior, and far out on any scale.

    Its coordinates are independent. Each is a histogram whose bins, between the `knots`, have equal
    probability.
    """

    knots: np.ndarray  # (coordinate, BINS + 1)

    @classmethod
    def fit(cls, draws: np.ndarray, prior: np.ndarray) -> Defensive:
        """`prior` has draws of the prior, with NaN wherever they are not known."""
        far, knots = np.logspace(0, DECADES, BINS // 2), []
        for own, drawn in zip(spread_out(draws, 2 * BINS).T, prior.T):
            own = np.sort(np.where(np.abs(own) < HUGE, own, 0))
            drawn = np.unique(drawn[np.abs(drawn) < HUGE])
            low, centre, high = own[[BINS // 3, BINS, -BINS // 3]]
            width = (high - low) / 2 + 1e-9 * abs(centre) + 1e-100
            parts = [own, centre + width * far, centre - width * far]
            parts += [spread_out(drawn, 2 * BINS)] if len(drawn) > 1 else []
            values = np.unique(np.concatenate(parts))
            places = np.linspace(0, len(values) - 1, BINS + 1)
            knots.append(np.interp(places, np.arange(len(values)), values))
        return cls(np.array(knots))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """A Latin hypercube."""
        places = (np.arange(count) + rng.uniform(size=count)) * BINS / count
        edges = np.arange(BINS + 1)
        return np.column_stack([np.interp(rng.permutation(places), edges, k) for k in self.knots])

    def logs(self, x: np.ndarray) -> np.ndarray:
        """Of each coordinate by itself."""
        widths = np.pad(np.diff(self.knots), ((0, 0), (1, 1)), constant_values=np.inf)
        bins = [w[np.searchsorted(k, column)] for w, k, column in zip(widths, self.knots, x.T)]
        return -np.log(BINS * np.column_stack(bins))

    def log(self, x: np.ndarray) -> np.ndarray:
        return self.logs(x).sum(axis=1)


def _root(centred: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A Cholesky factor of the weighted covariance, however unlike the coordinates' scales are."""
    covariance = (centred.T * weights) @ centred
    spread = np.sqrt(np.diag(covariance)) + 1e-100
    unit = covariance / np.outer(spread, spread) + 1e-12 * np.eye(len(spread))
    return spread[:, None] * np.linalg.cholesky(unit)


def _moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return x.mean(axis=0), _root(x - x.mean(axis=0), np.array(1 / len(x)))


def _halves(x: np.ndarray) -> list[np.ndarray]:
    """The points cut at the median of whichever coordinate leaves the least volume."""
    cuts = [np.array_split(x[order], 2) for order in x.argsort(axis=0).T]
    return min(cuts, key=lambda cut: sum(np.log(np.diag(_moments(h)[1])).sum() for h in cut))


@dataclass(frozen=True)
class Mixture:
    """A mixture of Student-t densities, which can follow a plateau, a funnel or a curved ridge."""

    centres: np.ndarray
    roots: np.ndarray
    shares: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray) -> Mixture:
        """Expectation-maximisation, from the leaves of a k-d tree."""
        leaves, size = [x], x.shape[1]
        for _ in range(SPLITS):
            leaves = [half for leaf in leaves for half in _halves(leaf)]
        centres, roots = map(np.array, zip(*map(_moments, leaves)))
        mixture = cls(centres, roots, np.full(len(leaves), 1 / len(leaves)))
        for _ in range(EM_STEPS):
            squares = mixture._squares(x)
            logs = log_student(squares, DEGREES, size) + mixture._log_heights
            membership = special.softmax(logs, 0)
            # A component of a few points would shrink onto them.
            kept = membership.sum(axis=1) > 4 * size + 4
            counts = membership[kept].sum(axis=1)
            weights = membership[kept] * (DEGREES + size) / (DEGREES + squares[kept])
            centres = weights @ x / weights.sum(axis=1, keepdims=True)
            roots = np.array([_root(x - c, w / n) for c, w, n in zip(centres, weights, counts)])
            mixture = cls(centres, roots, counts / counts.sum())
        return mixture

    def joined(self, other: Mixture, share: float) -> Mixture:
        """The mixture of both, in which `other` has this share."""
        return Mixture(
            np.vstack([self.centres, other.centres]),
            np.vstack([self.roots, other.roots]),
            np.r_[(1 - share) * self.shares, share * other.shares],
        )

    @cached_property
    def _log_heights(self) -> np.ndarray:
        log_volumes = np.log(np.linalg.diagonal(self.roots)).sum(axis=1)
        return (np.log(self.shares) - log_volumes)[:, None]

    def _squares(self, x: np.ndarray) -> np.ndarray:
        """Squared Mahalanobis distances: (component, point)."""
        w = np.linalg.inv(self.roots) @ (np.ascontiguousarray(x.T) - self.centres[..., None])
        return np.einsum("kip,kip->kp", w, w)

    def log(self, x: np.ndarray) -> np.ndarray:
        def of_piece(piece: np.ndarray) -> np.ndarray:
            squares, heights = self._squares(piece), self._log_heights
            body = log_student(squares, DEGREES, x.shape[1]) + (heights + np.log1p(-CAUCHY_SHARE))
            tail = log_student(squares, 1, x.shape[1]) + (heights + np.log(CAUCHY_SHARE))
            top = tail.max(axis=0)
            return top + np.log((np.exp(body - top) + np.exp(tail - top)).sum(axis=0))

        return np.concatenate([of_piece(piece) for piece in np.array_split(x, 1 + len(x) // 1024)])

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        which = rng.choice(len(self.shares), count, p=self.shares)
        df = np.where(rng.uniform(size=count) < CAUCHY_SHARE, 1, DEGREES)
        w = rng.standard_normal((count, self.centres.shape[1]))
        w /= np.sqrt(rng.chisquare(df) / df)[:, None]
        return self.centres[which] + np.einsum("pij,pj->pi", self.roots[which], w)
