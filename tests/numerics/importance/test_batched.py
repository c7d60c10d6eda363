import numpy as np
import pytest
from scipy import special

from pymc_ndc._numerics.density import Unreliable
from pymc_ndc._numerics.importance.batched import log_integrals

from ..densities import assert_close


def test_many_integrals_from_poor_starts(rng):
    shapes = np.array([0.5, 3, 200])

    def log(x):
        return (shapes[:, None, None] * x - np.exp(x.clip(max=500))).sum(axis=2)

    found = log_integrals(log, rng.normal(size=(64, 2)), 3, 8192, rng)
    for shape, *estimate in zip(shapes, *found):
        assert_close(estimate, 2 * special.gammaln(shape), 0.02)


def test_no_coordinates_leave_the_density_itself(rng):
    found = log_integrals(lambda x: np.full(x.shape[:2], 3.0), np.empty((9, 0)), 2, 64, rng)
    np.testing.assert_array_equal(found, [[3, 3], [0, 0]])


def test_a_density_that_is_zero_is_refused(rng):
    with pytest.raises(Unreliable, match="had to be integrated is zero wherever it was tried"):
        log_integrals(lambda x: np.full(x.shape[:2], -np.inf), rng.normal(size=(9, 1)), 1, 64, rng)


@pytest.mark.parametrize("goal", [0, 0.01])
def test_the_stated_errors_are_the_real_ones_with_or_without_a_goal(goal, rng):
    def log(x):
        return (2 * x - np.exp(x.clip(max=500))).sum(axis=2)

    logs, errors = log_integrals(log, rng.normal(size=(64, 3)), 100, 4096, rng, goal)
    # The integral is 1, and the mean square of 100 normal scores has a standard deviation of 0.14.
    assert abs(np.mean((logs / errors) ** 2) - 1) < 4 * 0.14
    assert_close((logs.mean(), np.linalg.norm(errors) / 100), 0, 0.002)
