import numpy as np
import pytest
from scipy import special, stats

from pymc_ndc._numerics.density import Unreliable, constant
from pymc_ndc._numerics.sampling import hmc
from pymc_ndc._numerics.sampling.chains import Checks

from ..densities import (
    assert_mean,
    contents,
    cut,
    gaussian,
    log_gamma,
    mixture,
    one_attempt,
    standard,
)


def test_moments_of_a_correlated_and_badly_scaled_normal(rng):
    scale, mean = np.array([1e-3, 1, 1e3]), np.array([1.0, -2, 3])
    density = gaussian(mean, (0.9 + 0.1 * np.eye(3)) * np.outer(scale, scale))
    starts = mean + scale * (3 + rng.normal(size=(256, 3)))
    chains, x = hmc.draw(hmc.init(density, starts, rng), 4096, rng)
    assert chains.checks.failure is None
    assert chains.checks.draws == 4096
    w = (x - mean) / scale
    for i in range(3):
        assert_mean(w[..., i], 0, 0.03)
        assert_mean(w[..., i] * w[..., 0], 0.9 if i else 1, 0.05)


def test_a_skewed_density_with_more_coordinates_than_are_watched(rng):
    chains, x = hmc.draw(hmc.init(log_gamma(3), rng.normal(size=(256, 12)), rng), 4096, rng)
    assert chains.checks.failure is None
    assert_mean(x.mean(axis=2), special.digamma(3), 0.01)
    assert_mean(np.exp(x).mean(axis=2), 3, 0.02)


def test_leaving_the_support_is_no_divergence(rng):
    chains = hmc.init(cut(standard(1), 1), rng.normal(size=(256, 1)), rng)
    chains, x = hmc.draw(chains, 4096, rng)
    assert (chains.checks.failure, chains.checks.divergences) == (None, 0)
    assert_mean(x[..., 0], stats.truncnorm.mean(-np.inf, 1), 0.03)


def test_jumps_weigh_modes_that_no_trajectory_crosses(rng):
    starts = rng.normal(size=(256, 1)) + rng.choice([-15, 15], (256, 1))
    chains = hmc.init(mixture([[-15], [15]], [0.3, 0.7]), starts, rng)
    chains, x = hmc.draw(chains, 2048, rng)
    assert chains.checks.failure is None
    assert_mean(1.0 * (x[..., 0] > 0), 0.7, 0.03)


def test_a_seed_gives_the_same_draws_and_the_chains_are_unchanged(rng):
    chains = hmc.init(standard(2), rng.normal(size=(64, 2)), rng)
    before = contents(chains)
    first, second = (hmc.draw(chains, 100, np.random.default_rng(1))[1] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_equal(contents(chains), before)


def test_a_sketch_is_not_checked(rng):
    chains, x = hmc.sketch(hmc.init(standard(2), rng.normal(size=(64, 2)), rng), rng)
    assert (x.shape, chains.checks) == ((256, 2), Checks())


def test_starts_outside_the_support_are_refused(rng):
    with pytest.raises(Unreliable, match="zero or undefined wherever it was tried"):
        hmc.init(constant(-np.inf), rng.normal(size=(64, 2)), rng)


def test_divergences_are_a_failure(rng):
    chains = hmc.init(cut(standard(1), 1.5, -1e4), rng.normal(size=(256, 1)).clip(max=1), rng)
    with one_attempt():
        checks = hmc.draw(chains, 2048, rng)[0].checks
    assert f"{checks.divergences} of the sampler's trajectories diverged" in checks.failure


def test_chains_that_disagree_are_a_failure(rng):
    starts = rng.normal(size=(256, 1)) + rng.choice([-50, 50], (256, 1))
    chains = hmc.init(mixture([[-50], [50]], [1, 1]), starts, rng)
    with one_attempt():
        checks = hmc.draw(chains, 2048, rng)[0].checks
    assert checks.rhat > hmc.MAX_RHAT
    assert f"the chains do not agree (R-hat {checks.rhat:.2f})" in checks.failure
