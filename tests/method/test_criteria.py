"""The other criteria, where they have closed forms."""

import numpy as np
import pytest

from pymc_ndc._errors import NotApplicable
from pymc_ndc._method.criteria import CRITERIA, Context

from .gaussian import INTERVAL, ROWS, assert_within, gaussian, outcome_of, two_sided


def test_criteria_match_their_closed_forms():
    model = gaussian()
    context = Context(outcome_of(model), np.random.default_rng(0), fraction=0.1)
    log_bf01, log_ndc01 = model.exact(two_sided())
    null, full = (np.linalg.lstsq(x, model.y)[1].item() for x in (model.x[:, 1:], model.x))
    exact = {
        "bic": (full - null + np.log(ROWS)) / 2,
        "limit": gaussian(sd=1e6).exact(two_sided())[1],
        "laplace": log_ndc01,
        "fractional": log_bf01 - model.log_marginal(1, 0.1) + model.log_marginal(0, 0.1),
    }
    for name, value in exact.items():
        assert_within(CRITERIA[name](context), value)


def test_a_criterion_for_points_does_not_take_an_interval():
    context = Context(outcome_of(gaussian(), INTERVAL), np.random.default_rng(0))
    with pytest.raises(NotApplicable, match="point null"):
        CRITERIA["bic"](context)
