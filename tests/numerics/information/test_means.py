import numpy as np
import pytest

from pymc_ndc._numerics.information.means import (
    Surrogate,
    correction,
    tilted_mean,
    tilted_sample,
)
from pymc_ndc._numerics.sampling.posterior import Posterior

from ..densities import assert_close, standard


def tilt(x):
    """Its exponential has log mean 1/2 under a standard normal."""
    return x[:, 0]


def tilted_of(function, null, rng):
    return tilted_mean(function, null, [rng.normal(size=(4, 1000, 2))], [np.zeros((4, 1000))])


def test_a_surrogate_finds_a_quadratic(rng):
    def quadratic(x):
        return 1 + 2 * x[:, 0] - x[:, 0] * x[:, 1]

    x, new = rng.uniform(-1, 1, (2, 60, 3))
    np.testing.assert_allclose(Surrogate.fit(x, quadratic(x), 2)(new), quadratic(new), atol=1e-6)


def test_shifting_the_points_cuts_the_error(rng):
    plain = tilted_of(tilt, None, rng).estimate
    assert_close(plain, 0.5, 0.04)
    assert_close(tilted_of(tilt, standard(2), rng).estimate, 0.5, plain.mcse / 4)


def test_a_tilt_far_into_the_tail_by_importance_sampling(rng):
    starts, prior = rng.normal(size=(2, 256, 1))
    posterior = Posterior(standard(1), starts)
    tilted = tilted_sample(lambda x: 6 * x[:, 0], posterior, starts, prior, 0.01, rng)
    assert_close(tilted.estimate, 18, 0.01)


def test_a_correction_is_a_mean_under_the_tilt(rng):
    tilted = tilted_of(tilt, standard(2), rng)
    found = correction(lambda x: x[:, 0] / 5, tilted, (16, 400), 0.02, rng)
    assert_close(found, (1.2**2 - 1) / 2, 0.025)


@pytest.mark.parametrize(
    "residual", [lambda x: np.where(x[:, 1] > 0, np.nan, 0), lambda x: 20 * x[:, 1]]
)
def test_an_undefined_or_lopsided_correction_has_no_value(residual, rng):
    assert np.isnan(correction(residual, tilted_of(tilt, None, rng), (64, 64), 0.01, rng).value)
