import numpy as np
import pytest

from pymc_ndc._numerics.density import Unreliable
from pymc_ndc._numerics.ratio.anneal import anneal

from ..densities import cut, gaussian, mixture, one_attempt, standard


def test_annealing_between_distant_densities(rng):
    start, end = gaussian(np.zeros(2), np.eye(2)), gaussian(np.array([8.0, 0]), np.eye(2) / 4)
    (value, mcse), _ = anneal(start, end.with_gradient, rng.normal(size=(4, 500, 2)), 2048, rng)
    assert abs(value + np.log(4)) < 4 * mcse < 0.6


def test_densities_with_no_common_support_are_refused(rng):
    end = cut(standard(1), -10).with_gradient
    with pytest.raises(Unreliable, match="do not overlap, even through intermediate"):
        anneal(standard(1), end, rng.normal(size=(4, 100, 1)), 2048, rng)


def test_a_stage_whose_chains_fail_is_refused(rng):
    density = mixture([[-50], [50]], [1, 1])
    draws = rng.normal(size=(4, 100, 1)) + rng.choice([-50, 50], (4, 100, 1))
    with (
        one_attempt(),
        pytest.raises(Unreliable, match=r"chains do not agree|trajectories diverged"),
    ):
        anneal(density, density.with_gradient, draws, 2048, rng)
