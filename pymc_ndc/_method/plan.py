"""From the cases of two hypotheses to the tests that weigh them.

Most questions are one test. Otherwise each case is weighed against the unconstrained model, by a
chain of tests that add its equalities, then its intervals, then its sides. The order matters: the
unit information that measures a width belongs at the φ of the hypothesis itself, and not at a φ
that is also made to sit on the edge of each side.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._errors import Refused
from .._numerics.box import Box
from .constraints import (
    ALWAYS,
    UNCONSTRAINED,
    Case,
    Formula,
    Geometry,
    Term,
    as_box,
    forms_of,
    inequalities,
)
from .hypothesis import Hypothesis, unconstrained

# Given an equality, a region is weighed in a slab this many posterior deviations to each side of
# it. The slab is the same in both hypotheses, so the bias is of the order of its square.
SLAB = 1e-3
# Each piece of a region is sampled by itself, and the outside of one has a piece for every bound.
MAX_PIECES = 40


class Step(NamedTuple):
    """One test. Its θ is these `forms`, and its unit-information prior is centred at `null`."""

    forms: list[int]
    fixed: list[int]  # those that an equality holds
    null: np.ndarray
    m0: Hypothesis
    m1: Hypothesis


Chain = list[Step]


class Plan(NamedTuple):
    """A chain for each case of M0, and of M1. Evidence is the mean over the cases."""

    m0: list[Chain]
    m1: list[Chain]

    @property
    def steps(self) -> list[Step]:
        return [step for chain in (*self.m0, *self.m1) for step in chain]


def _edges(terms: Sequence[Term], form: int) -> list[float]:
    return [c.value for term in terms for c in term if c.form == form]


class Planner(NamedTuple):
    """`centres` has the null value of some forms. That of any other is 0."""

    geometry: Geometry
    centres: Mapping[int, float]

    def _centre(self, fixed: Term, region: Formula, basis: list[int]) -> np.ndarray:
        """Where the bounds meet, or as near as can be. An interval has its null, or its middle."""
        forms, wanted = forms_of([fixed, *region]), []
        for form in forms:
            low, high = min(edges := _edges([fixed, *region], form)), max(edges)
            null = self.centres.get(form, 0.0)
            wanted.append(null if low <= null <= high else (low + high) / 2)
        if sorted(forms) == sorted(basis):
            return np.array([wanted[forms.index(form)] for form in basis])
        spreads = self.geometry.spreads
        weights = np.where(np.arange(len(forms)) < len(fixed), SLAB**-2, 1) / spreads[forms]
        matrix = self.geometry.in_terms_of(basis, forms) * weights[:, None] * spreads[basis]
        return np.linalg.lstsq(matrix, wanted * weights)[0] * spreads[basis]

    def _hypothesis(self, fixed: Term, region: Formula, basis: list[int]) -> Hypothesis:
        forms = list(dict.fromkeys([*basis, *forms_of([fixed, *region])]))
        slab = SLAB * self.geometry.spreads[forms] * np.isin(forms, forms_of([fixed]))
        boxes: list[Box] = []
        for box in (as_box((*fixed, *term), forms) for term in region):
            parts = [Box(box.lower - slab, box.upper + slab)]
            for earlier in boxes:
                parts = [part for kept in parts for part in kept.without(earlier)]
            if len(boxes := boxes + parts) + sum(map(len, region)) > MAX_PIECES:
                raise Refused(
                    f"That region has more than {MAX_PIECES} bounds and pieces, and each is "
                    "sampled by itself. Test fewer inequalities at a time."
                )
        tied = self.geometry.in_terms_of(basis, forms[len(basis) :])
        matrix = np.vstack([np.eye(len(basis)), tied]) if len(tied) else None
        return Hypothesis(boxes, forms=matrix)

    def _step(self, case: Case, first: Sequence[int] = ()) -> Step:
        """Against the unconstrained model. θ begins with the `first` forms, as far as it can."""
        basis = self.geometry.basis([*first, *forms_of([case.fixed, *case.region])])
        null = self._centre(case.fixed, case.region, basis)
        m0 = Hypothesis([Box(null, null)])
        if case.region != ALWAYS:
            m0 = replace(self._hypothesis(case.fixed, case.region, basis), outside=case.outside)
            # An interval shrinks to a point, and so must treat hyperparameters as a point does.
            ends = replace(m0, outside=False).hull(len(basis))
            m0 = replace(m0, marginal=np.isinf(ends.upper - ends.lower).all())
        return Step(basis, forms_of([case.fixed]), null, m0, unconstrained(null))

    def chain(self, case: Case) -> Chain:
        stages = [ALWAYS] * bool(case.fixed)
        if len(case.region) == 1 and not case.outside:
            [term] = case.region
            intervals = tuple(c for c in term if len(_edges([term], c.form)) == 2)
            stages += [[intervals]] * (0 < len(intervals) < len(term))
        stages += [case.region] * (case.region != ALWAYS)
        steps = [self._step(case._replace(region=region)) for region in stages]
        for i, given in enumerate(stages[:-1], 1):
            steps[i] = steps[i]._replace(m1=self._hypothesis(case.fixed, given, steps[i].forms))
        return steps

    def _at_once(self, null: Case, other: Case) -> Step | None:
        """Both in one test, if they share θ and M1's bounds are M0's or meet at its centre."""
        own, forms = forms_of([null.fixed, *null.region]), forms_of(other.region)
        rank = len(self.geometry.basis(own))
        if other.fixed or len(self.geometry.basis([*own, *forms])) > rank:
            return None
        step = self._step(null, forms if null.fixed else ())
        if other.outside and other.region is null.region:
            return step._replace(m1=replace(step.m0, outside=True))
        centre = dict(zip(forms, self.geometry.in_terms_of(step.forms, forms) @ step.null))
        for c in (c for term in other.region for c in inequalities(term)):
            edges = [centre[c.form], *_edges(null.region, c.form)]
            if not any(self.geometry.is_near(c.form, c.value, edge) for edge in edges):
                return None
        m1 = self._hypothesis((), other.region, step.forms)
        return step._replace(m1=replace(m1, outside=other.outside, marginal=step.m0.marginal))

    def plan(self, m0: Sequence[Case], m1: Sequence[Case]) -> Plan:
        chains = [self.chain(case) for case in m0]
        one = len(m0) == len(m1) == len(chains[0]) == 1 and m1[0] != UNCONSTRAINED
        if one and (step := self._at_once(m0[0], m1[0])):
            return Plan([[step]], [[]])
        return Plan(chains, [self.chain(case) for case in m1])
