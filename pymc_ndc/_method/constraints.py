"""The logic of a hypothesis: from constraints joined by `and` and `or` to the cases that it has.

A *form* is a quantity that constraints compare with numbers. A *formula* is in disjunctive normal
form: any one of its terms holds, and a term is constraints that all hold. What comes out depends
on the set that a formula describes, and not on how it was written.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, product
from math import prod
from operator import eq, ge, gt, le, lt, ne
from typing import NamedTuple

import numpy as np

from .._errors import Refused
from .._numerics.box import Box
from .._numerics.linear_bounds import TOLERANCE, independent, interior_point

HOLDS = {"=": eq, "!=": ne, "<": lt, ">": gt, "<=": le, ">=": ge}
NEGATED = {"=": "!=", "!=": "=", "<": ">=", ">": "<=", "<=": ">", ">=": "<"}
# With the two sides exchanged, or both negated.
MIRRORED = {"=": "=", "!=": "!=", "<": ">", ">": "<", "<=": ">=", ">=": "<="}
# Each case is a test of its own, and a product of four coefficients at zero has fifteen. Each term
# is compared with every other.
MAX_CASES, MAX_TERMS = 15, 32


class Constraint(NamedTuple):
    form: int
    operator: str
    value: float

    @property
    def negated(self) -> Constraint:
        return self._replace(operator=NEGATED[self.operator])


Term = tuple[Constraint, ...]
Formula = list[Term]
ALWAYS: Formula = [()]


def _check_terms(count: int) -> None:
    if count > MAX_TERMS:
        raise Refused(
            f"Written out, that has more than {MAX_TERMS} alternatives joined by `or`. Test its "
            "parts one at a time."
        )


def all_of(formulas: Sequence[Formula]) -> Formula:
    _check_terms(prod(map(len, formulas)))
    return [tuple(chain(*terms)) for terms in product(*formulas)]


def any_of(formulas: Sequence[Formula]) -> Formula:
    _check_terms(sum(map(len, formulas)))
    return list(chain(*formulas))


def equalities(term: Term) -> Term:
    return tuple(c for c in term if c.operator == "=")


def inequalities(term: Term) -> Term:
    return tuple(c for c in term if c.operator != "=")


def as_box(term: Term, forms: Sequence[int]) -> Box:
    """The values that a term allows these forms."""
    box = Box.everything(len(forms))
    for form, operator, value in term:
        i = forms.index(form)
        box.lower[i] = box.lower[i] if "<" in operator else max(box.lower[i], value)
        box.upper[i] = box.upper[i] if ">" in operator else min(box.upper[i], value)
    return box


def forms_of(terms: Iterable[Term]) -> list[int]:
    return list(dict.fromkeys(c.form for term in terms for c in term))


class Case(NamedTuple):
    """Some forms are `fixed`, and the others are in a `region`, or `outside` it."""

    fixed: Term
    region: Formula
    outside: bool = False


UNCONSTRAINED = Case((), ALWAYS)


@dataclass(frozen=True)
class Geometry:
    """Each form as `means` + `slopes` @ x, where x has a spread of about 1 and is within `support`.

    A form that is not linear in the model's variables is a coordinate of x by itself.
    """

    means: np.ndarray
    slopes: np.ndarray
    support: Box

    @property
    def spreads(self) -> np.ndarray:
        return np.linalg.norm(self.slopes, axis=1)

    def basis(self, forms: Sequence[int]) -> list[int]:
        """The first of these forms that the others follow from."""
        return [forms[i] for i in independent(self.slopes[list(forms)])]

    def in_terms_of(self, basis: Sequence[int], forms: Sequence[int]) -> np.ndarray:
        unit = self.slopes / self.spreads[:, None]
        weights = np.linalg.lstsq(unit[list(basis)].T, unit[list(forms)].T)[0].T
        weights[np.abs(weights) < TOLERANCE] = 0
        return weights * self.spreads[list(forms), None] / self.spreads[list(basis)]

    def is_near(self, form: int, first: float, second: float) -> bool:
        return abs(first - second) <= TOLERANCE * max(self.spreads[form], 1e-5 * abs(first))

    def _truth(self, fixed: Term, c: Constraint) -> bool | None:
        """Of a constraint, if independent equalities settle it."""
        basis = forms_of([fixed])
        if not basis or c.form in self.basis([*basis, c.form])[len(basis) :]:
            return None
        [value] = self.in_terms_of(basis, [c.form]) @ [e.value for e in fixed]
        value = c.value if self.is_near(c.form, value, c.value) else value
        return bool(HOLDS[c.operator](value, c.value))

    def _reduced(self, term: Term) -> Term | None:
        """As independent equalities and strict inequalities. None if no point meets it."""
        kept: Term = ()
        apart = len(self.basis(forms_of([term]))) == len(term)
        for c in (*equalities(term), *inequalities(term)):
            if (truth := None if apart else self._truth(equalities(kept), c)) is False:
                return None
            # A set with no volume has no probability, so to add or remove one changes nothing.
            if truth is None and c.operator != "!=":
                kept += (c._replace(operator=c.operator[0]),)
        forms, fixed = forms_of([kept]), len(equalities(kept))
        box, slopes = as_box(kept, forms), self.slopes[forms]
        if np.any((box.lower >= box.upper)[fixed:]):
            return None
        if len(self.basis(forms)) == len(forms) and not slopes[:, self.support.has_bound].any():
            return kept
        bounds = Box(box.lower - self.means[forms], box.upper - self.means[forms])
        return None if interior_point(slopes, bounds, self.support) is None else kept

    def _implies(self, term: Term, c: Constraint) -> bool:
        if c in term or c.operator == "=":
            return c in term or bool(self._truth(equalities(term), c))
        return self._reduced((*term, c.negated)) is None

    def _is_within(self, term: Term, other: Term) -> bool:
        return all(self._implies(term, c) for c in other)

    def _simplified(self, term: Term) -> Term | None:
        """Without the inequalities that the rest imply. An interval keeps both of its ends."""
        if (kept := self._reduced(tuple(dict.fromkeys(term)))) is None:
            return None
        for c in inequalities(kept):
            rest = tuple(other for other in kept if other is not c)
            own = {other.operator for other in rest if other.form == c.form}
            if own != {MIRRORED[c.operator]} and self._implies(rest, c):
                kept = rest
        return kept

    def _distinct(self, formula: Formula) -> Formula:
        """The terms that can hold, less those that add nothing to another."""
        kept: Formula = []
        for term in (t for t in map(self._simplified, formula) if t is not None):
            if not any(self._is_within(term, other) for other in kept):
                kept = [*(other for other in kept if not self._is_within(other, term)), term]
        return kept

    def cases(self, formula: Formula) -> list[Case]:
        """One for each set of equalities that can hold together. None of a contradiction."""
        terms, found = self._distinct(formula), list[Case]()
        pending = [equalities(term) for term in terms]
        while pending:
            fixed = self._reduced(pending.pop(0))
            if fixed is None or any(
                len(fixed) == len(case.fixed) and self._is_within(fixed, case.fixed)
                for case in found
            ):
                continue
            holding = [(*fixed, *t) for t in terms if self._is_within(fixed, equalities(t))]
            if region := [inequalities(term) for term in self._distinct(holding)]:
                pending += [(*fixed, *case.fixed) for case in found]
                found.append(Case(fixed, region if self._leaves_out(fixed, region) else ALWAYS))
            if len(found) > MAX_CASES:
                raise Refused(
                    f"That is a union of more than {MAX_CASES} cases, each of which is a test. "
                    "Test its parts one at a time."
                )
        return found

    def _leaves_out(self, fixed: Term, region: Formula) -> bool:
        """Whether some point is in none of a region's terms."""
        if not region:
            return True
        splits = ((*fixed, *region[0][:i], c.negated) for i, c in enumerate(region[0]))
        possible = (term for term in map(self._reduced, splits) if term is not None)
        return any(self._leaves_out(term, region[1:]) for term in possible)
