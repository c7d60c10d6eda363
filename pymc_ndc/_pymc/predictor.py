"""A formula's linear predictor in NumPy, and its marginal means as weights on its coefficients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

# Weights that are this far, for their size, from any combination of the data's rows are not one.
ESTIMABLE = 1e-6
# A design's singular value this small beside the largest is a zero, but for rounding.
SINGULAR = 1e-10
# So is a mean of a coding this small beside its largest entry.
ROUNDING = 1e-14


class Factor(NamedTuple):
    """The levels that have data. A covariate with two values is one too, as in emmeans.

    Its effects are differences from the `reference` level, over `step`.
    """

    variables: frozenset[str]  # the columns of the data that it is made from
    levels: list[str]
    codes: np.ndarray
    reference: int
    is_numeric: bool = False
    step: float = 1.0

    @property
    def others(self) -> list[int]:
        return [i for i in range(len(self.levels)) if i != self.reference]

    @property
    def differences(self) -> np.ndarray:
        levels = np.eye(len(self.levels))
        return (levels[self.others] - levels[self.reference]) / self.step


class Covariate(NamedTuple):
    """`at` names what is held at its mean. `x` is its one variable's values, if it has one."""

    at: list[str]
    columns: np.ndarray
    x: np.ndarray | None


class Held(NamedTuple):
    """Some elements of a free vector."""

    name: str
    positions: np.ndarray


class Term(NamedTuple):
    """`codings` has a row for each level of a factor, and for a covariate one row: at its mean.

    The coefficients are the variable of the term's name, unless they are `held` in another.
    """

    codings: dict[str, np.ndarray]
    columns: np.ndarray
    held: Held | None = None


def _mean(coding: np.ndarray) -> np.ndarray:
    mean = coding.mean(axis=0)
    return np.where(np.abs(mean) > ROUNDING * np.abs(coding).max(axis=0), mean, 0)


@dataclass(frozen=True, eq=False)
class Predictor:
    """The common terms of one parameter, by their names in the PyMC model."""

    prefix: str
    terms: dict[str, Term]
    factors: dict[str, Factor]
    covariates: dict[str, Covariate]

    @cached_property
    def spans(self) -> dict[str, slice]:
        edges = np.cumsum([0, *(term.columns.shape[1] for term in self.terms.values())]).tolist()
        return dict(zip(self.terms, map(slice, edges, edges[1:])))

    @property
    def sloped(self) -> list[str]:
        """The terms that have a covariate."""
        return [name for name, t in self.terms.items() if t.codings.keys() & self.covariates.keys()]

    def weights(
        self, chosen: Mapping[str, np.ndarray], at: Mapping[str, int] | None = None
    ) -> np.ndarray:
        """A row for each combination of the `chosen` rows, and a column for each coefficient.

        They are contrasts of a factor's levels, or pick a covariate's slopes. Any other factor is
        `at` one level or is averaged, and any other covariate is at its mean.
        """
        sizes, blocks = [len(rows) for rows in chosen.values()], []
        for term in self.terms.values():
            # A term that lacks a chosen variable is constant in it, and so cancels.
            block = np.full((*sizes, 1), float(chosen.keys() <= term.codings.keys()))
            for name, coding in term.codings.items():
                if name in chosen:
                    rows = chosen[name] @ coding if name in self.factors else chosen[name]
                else:
                    rows = coding[at[name]] if at and name in at else _mean(coding)
                shape = [size if key == name else 1 for key, size in zip(chosen, sizes)]
                block = block[..., None] * rows.reshape(*shape, 1, coding.shape[1])
                block = block.reshape(*sizes, block.shape[-2] * block.shape[-1])
            blocks.append(block.reshape(int(np.prod(sizes)), block.shape[-1]))
        return np.hstack(blocks)

    def effect(self, names: Sequence[str]) -> np.ndarray:
        """The weights of a main effect, or of an interaction."""
        return self.weights(
            {
                name: self.factors[name].differences
                if name in self.factors
                else np.eye(self.covariates[name].columns.shape[1])
                for name in names
            }
        )

    def effects_of(self, name: str) -> list[tuple[str, ...]]:
        """A term's own, and those below it that the formula leaves to it, as a + a:b leaves b.

        The grand mean is never one, so a factor with no intercept is tested for equality.
        """
        codings = self.terms[name].codings
        full = [k for k in codings if k in self.factors and np.less_equal(*codings[k].shape)]
        taken = [set(), *(set(term.codings) for term in self.terms.values())]
        below = (
            tuple(key for key in codings if key not in left)
            for count in range(1, len(full) + 1)
            for left in combinations(full, count)
        )
        return [tuple(codings), *(names for names in below if set(names) not in taken)]

    def above(self, names: Sequence[str]) -> list[str]:
        """The terms in which these variables interact with others."""
        return [key for key, term in self.terms.items() if set(names) < set(term.codings)]

    def partners(self, names: Sequence[str]) -> list[str]:
        """The other variables of those terms."""
        found = (key for above in self.above(names) for key in self.terms[above].codings)
        return [key for key in dict.fromkeys(found) if key not in names]

    @cached_property
    def _row_space(self) -> tuple[np.ndarray, np.ndarray]:
        """Centred, since no contrast reads the intercept, and scaled to be free of units."""
        columns = np.hstack([term.columns for term in self.terms.values()]).astype(float)
        columns -= columns.mean(axis=0)
        scales = np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), np.inf)
        _, values, basis = np.linalg.svd(np.linalg.qr(columns / scales, "r"), full_matrices=False)
        return basis[values > SINGULAR * values[0]], np.where(np.isinf(scales), 1, scales)

    def is_estimable(self, weights: np.ndarray) -> bool:
        basis, scales = self._row_space
        scaled = weights / scales
        left = np.linalg.norm(scaled - scaled @ basis.T @ basis, axis=1)
        return bool(np.all(left <= ESTIMABLE * np.linalg.norm(scaled, axis=1)))

    def empty_cell(
        self, names: Sequence[str], among: Mapping[str, Sequence[int]] | None = None
    ) -> str | None:
        """One with no data, of a term that has these variables, and `among` some of the levels."""
        for term in self.terms.values():
            factors = {key: self.factors[key] for key in term.codings if key in self.factors}
            if len(factors) > 1 and set(names) <= set(term.codings):
                seen = set(zip(*(factor.codes.tolist() for factor in factors.values())))
                levels = [(among or {}).get(k, range(len(f.levels))) for k, f in factors.items()]
                if cell := next((cell for cell in product(*levels) if cell not in seen), None):
                    pairs = zip(factors.items(), cell)
                    return " and ".join(f"{key} = {f.levels[i]}" for (key, f), i in pairs)
        return None
