"""A test at other scales of its prior."""

import numpy as np
import pytest

from pymc_ndc._method.spectrum import at_scales
from pymc_ndc._numerics.density import Estimate

from .gaussian import INTERVAL, assert_within, gaussian, outcome_of, two_sided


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
