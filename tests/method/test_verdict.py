"""What the verdict rests on, for priors whose widths are known in units of information."""

import numpy as np
import pytest

from .gaussian import assert_within, gaussian, outcome_of, two_sided

# Orthogonal columns of unit information, so that each prior's width is its τ.
X = np.linalg.qr(np.random.default_rng(0).normal(size=(60, 4)))[0] * np.sqrt(60)


@pytest.mark.parametrize(
    ("taus", "basis"), [((0.2, 0.5), "bayes_factor"), ((0.2, 30), "mixed"), ((5, 30), "ndc")]
)
def test_only_the_vague_directions_are_calibrated(taus, basis):
    model = gaussian((0.3, 0.1), taus, x=X)
    verdict = outcome_of(model).verdict
    assert verdict.basis == basis
    divisor = np.log(np.maximum(taus, 1)).sum()
    assert_within(verdict.log_evidence01, model.exact(two_sided(2))[0] - divisor)


def test_the_user_can_choose():
    model = gaussian((0.3, 0.1), (0.2, 30), x=X)
    for basis, exact in zip(("bayes_factor", "ndc"), model.exact(two_sided(2))):
        assert_within(outcome_of(model, basis=basis).verdict.log_evidence01, exact)
