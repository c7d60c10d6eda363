import numpy as np
import pytest

from pymc_ndc._numerics.density import UNIT
from pymc_ndc._numerics.sampling.chains import Checks
from pymc_ndc._numerics.sampling.fold import Fold
from pymc_ndc._numerics.sampling.posterior import Posterior

from ..densities import assert_mean, contents, mixture, one_attempt, sphere, standard, trusted


def test_checked_draws_are_used_as_they_are(rng):
    posterior = trusted(standard(2), rng.normal(size=(4, 100, 2)))
    assert posterior.sampled(1000, rng) is posterior
    assert (posterior.checks.draws, posterior.resampled) == (400, False)


@pytest.mark.parametrize(
    ("shape", "checks"), [((4, 100), None), ((4, 99), Checks()), ((64, 15), Checks())]
)
def test_other_draws_only_start_chains(shape, checks, rng):
    posterior = Posterior.of(standard(2), rng.normal(size=(*shape, 2)), checks)
    assert (posterior.draws.size, posterior.starts.shape) == (0, (256, 2))


def test_sampling_and_extending_leave_a_posterior_unchanged(rng):
    empty = Posterior.of(standard(2), rng.normal(size=(1, 64, 2)))
    before = contents(empty)
    sampled = empty.sampled(2048, rng)
    np.testing.assert_equal(contents(empty), before)
    assert sampled.resampled

    before = contents(sampled)
    extended, draws = sampled.extended(4096, rng)
    np.testing.assert_equal(contents(sampled), before)
    assert extended.checks.draws == 2048 + 4096
    assert_mean(draws[..., 0] ** 2, 1, 0.05)


def test_no_parameters_need_no_chains(rng):
    posterior = Posterior(UNIT).sampled(4096, rng)
    assert (posterior.draws.shape, posterior.chains) == ((64, 64, 0), None)


def test_folded_chains_weigh_the_modes(rng):
    density = mixture([[-50], [50]], [0.2, 0.8], [1, 3])
    fold = Fold([sphere([-50]), sphere([50], 3.0)])
    posterior = Posterior(density, rng.normal(-50, 1, (256, 1)), fold=fold).sampled(2048, rng)
    assert posterior.checks.failure is None
    assert_mean(1.0 * (posterior.draws[..., 0] > 0), 0.8, 0.02)


def test_modes_that_a_fold_does_not_join_are_a_failure(rng):
    starts = rng.normal(size=(256, 1)) + rng.choice([-500, 500], (256, 1))
    fold = Fold([sphere([-500]), sphere([400])])
    with one_attempt():
        posterior = Posterior(mixture([[-500], [500]], [1, 1]), starts, fold=fold).sampled(99, rng)
    assert "separate modes that are too unlike to be weighed" in posterior.checks.failure
