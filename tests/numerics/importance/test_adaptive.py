import numpy as np
import pytest
from scipy import special

from pymc_ndc._numerics.density import Density, Unreliable, constant
from pymc_ndc._numerics.importance.adaptive import importance_sample

from ..densities import assert_close, assert_mean, contents, log_gamma, mixture


def test_the_integral_and_draws_of_separate_modes(rng):
    density = mixture([[0, 0], [25, -10]], [1, 3], [1, 0.2])
    sample = importance_sample(density, rng.normal(size=(256, 2)), rng.normal(0, 20, (256, 2)), rng)
    assert_close(sample.log_integral, np.log(4), 0.01)
    assert len(sample.fold.modes) == 2
    assert_mean(1.0 * (sample.draws[..., 0] > 12), 0.75, 0.02)


def test_growing_cuts_the_error_and_leaves_the_sample_unchanged(rng):
    sample = importance_sample(log_gamma(0.1), *rng.normal(size=(2, 256, 1)), rng, peaks=[])
    before = contents(sample)
    grown = sample.grown(3, rng)
    np.testing.assert_equal(contents(sample), before)
    assert_close(grown.log_integral, special.gammaln(0.1), 0.7 * sample.log_integral.mcse)


def test_a_density_that_is_zero_is_refused(rng):
    with pytest.raises(Unreliable, match="zero or undefined wherever it was tried"):
        importance_sample(constant(-np.inf), *rng.normal(size=(2, 256, 1)), rng)


def test_weights_that_never_settle_are_refused(rng):
    # A comb whose teeth are too many and too narrow for any mixture.
    comb = Density(lambda x: 1e6 * np.cos(1e4 * x[:, 0]) - x[:, 0] ** 2, None, 1)
    with pytest.raises(Unreliable, match="the importance weights did not settle"):
        importance_sample(comb, *rng.normal(size=(2, 256, 1)), rng, peaks=[])
