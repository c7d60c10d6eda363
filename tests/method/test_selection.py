"""Enumeration and search over sub-models whose evidence is known."""

import numpy as np
import pytest
from scipy import special

from pymc_ndc._method.selection import Search, Weighed, enumerated, searched
from pymc_ndc._numerics.density import Unreliable
from pymc_ndc._numerics.model_space import ModelSpace

Z, N = np.array([0, 1, 2, 2.5, 3, 0.5]), 100
# For independent terms, the log evidence for dropping each.
DROP = np.log(N) / 2 - Z**2 / 2


def search_of(change=lambda model, weighed: weighed):
    def weigh(models, need):
        logs = ~models @ DROP
        plain = (Weighed(log, log, 1e-3, "ndc", N, np.zeros((2, len(Z)))) for log in logs)
        return list(map(change, models, plain))

    return Search.of(weigh, ModelSpace(np.zeros((len(Z), len(Z)), bool), 0.5), "auto")


def explore(search):
    rng = np.random.default_rng(0)
    return searched(search, rng.normal(Z, size=(2000, len(Z))), np.arange(len(Z)), False, rng)


def test_enumeration_is_exact_and_a_search_agrees():
    exact = special.expit(-DROP)
    np.testing.assert_allclose(enumerated(search_of()).inclusion, exact)
    found = explore(search_of())
    assert np.all(np.abs(found.inclusion - exact) < 4 * found.inclusion_mcse)


def test_a_failed_sub_model_withholds_all_unless_it_is_out_of_the_running():
    def failing(log):
        return search_of(
            lambda model, w: w if model.any() else w._replace(failure="why", log_evidence01=log)
        )

    assert enumerated(failing(-100)).prob[-1] < 1e-40
    with pytest.raises(Unreliable, match="why"):
        enumerated(failing(0))


def test_a_search_that_cannot_predict_the_evidence_is_withheld():
    def erratic(model, weighed):
        noise = np.random.default_rng(model @ 2 ** np.arange(len(Z))).normal(0, 8)
        return weighed._replace(log_evidence01=weighed.log_evidence01 + noise)

    with pytest.raises(Unreliable, match="could not predict"):
        explore(search_of(erratic))
