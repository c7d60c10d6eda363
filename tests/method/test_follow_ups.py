"""What is read from an outcome: spectra, criteria and conditional NDCs."""

import numpy as np
import pytest
from scipy import special

from pymc_ndc._errors import NotApplicable
from pymc_ndc._method.conditional import conditional_logs
from pymc_ndc._method.criteria import CRITERIA, Context
from pymc_ndc._method.hypothesis import Question
from pymc_ndc._method.spectrum import at_scales
from pymc_ndc._numerics.density import Estimate
from pymc_ndc._numerics.sampling import hmc

from .gaussian import ROWS, assert_within, box, gaussian, outcome_of, two_sided

INTERVAL = Question("θ", box(-0.1, 0.1), box(-0.1, 0.1, outside=True))


@pytest.mark.parametrize("question", [two_sided(), INTERVAL])
def test_a_spectrum_is_the_test_under_each_prior(question):
    outcome, sds = outcome_of(gaussian(), question), np.array([0.05, 1, 1000])
    taus = outcome.calibration.tau * sds / 10
    found = dict(at_scales(outcome, taus, np.random.default_rng(0)))
    for i, sd in enumerate(sds):
        (log_ndc01, log_bf01, mcse, evidence), exact = found[i], gaussian(sd=sd).exact(question)
        assert_within(Estimate(log_bf01, mcse), exact[0])
        assert_within(Estimate(log_ndc01, mcse), exact[1])
        assert evidence == (log_bf01 if taus[i] < 1 else log_ndc01)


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


def test_the_conditional_ndcs_average_to_the_ndc_and_sample_nothing(monkeypatch):
    outcome = outcome_of(gaussian((0.05,)))
    assert not outcome.evidence.main.samples_null
    monkeypatch.delattr(hmc, "draw")
    null, alt = conditional_logs(outcome, 0)
    for logs, sign in ((-null, -1), (alt, 1)):
        mean = special.logsumexp(logs) - np.log(logs.size)
        error = np.exp(logs - mean).std() / np.sqrt(logs.size)
        assert abs(sign * mean - outcome.log_ndc01.value) < 4 * error
