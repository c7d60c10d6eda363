"""The terms that formula (14) averages."""

import numpy as np
from scipy import special

from pymc_ndc._method.conditional import conditional_logs
from pymc_ndc._numerics.sampling import hmc

from .gaussian import gaussian, outcome_of


def test_the_conditional_ndcs_average_to_the_ndc_and_sample_nothing(monkeypatch):
    outcome = outcome_of(gaussian((0.05,)))
    assert not outcome.evidence.main.samples_null
    monkeypatch.delattr(hmc, "draw")
    null, alt = conditional_logs(outcome, 0)
    for logs, sign in ((-null, -1), (alt, 1)):
        mean = special.logsumexp(logs) - np.log(logs.size)
        error = np.exp(logs - mean).std() / np.sqrt(logs.size)
        assert abs(sign * mean - outcome.log_ndc01.value) < 4 * error
