import numpy as np
import pytest
from scipy import special

from pymc_ndc._numerics.box import Box
from pymc_ndc._numerics.density import LOG_2PI, Density
from pymc_ndc._numerics.quadrature.conditional import log_integral
from pymc_ndc._numerics.quadrature.interpolated import TOLERANCE, integrator


def costly(with_gradient, counts):
    """A density that adds its evaluations to `counts`."""

    def counted(x):
        counts.append(len(x))
        return with_gradient(x)

    return Density(lambda x: counted(x)[0], counted, 1, 10**5)


def log_gammas(x):
    """Each coordinate is the log of a gamma variable of mean 1, whose shape is the last one."""
    shape, theta = x[:, -1:], x[:, :-1]
    slopes = shape * (1 - np.exp(theta))
    return (shape * (theta - np.exp(theta))).sum(axis=1), np.c_[slopes, np.zeros(len(x))]


def over_log_gammas(size, counts, rng):
    z = np.c_[np.log(rng.gamma(400, 1 / 400, (256, size))), np.full(256, 400.0)]
    density = costly(log_gammas, counts)
    return integrator(density, lambda same: same, z, np.zeros(size), np.full(size, 0.05))


@pytest.mark.parametrize(("size", "most"), [(1, 9), (2, 23), (3, 47)])
def test_a_smooth_density_takes_few_evaluations(size, most, rng):
    counts, shapes = [], np.linspace(300, 500, 300)
    integrate = over_log_gammas(size, counts, rng)
    counts.clear()
    exact = size * (special.gammaln(shapes) - shapes * np.log(shapes))
    np.testing.assert_allclose(integrate(shapes[:, None]), exact, rtol=0, atol=TOLERANCE)
    assert sum(counts) <= most * len(shapes)


def test_rows_that_are_unlike_the_draws_are_done_in_full(rng):
    shapes = np.geomspace(1, 4000, 200)
    in_full = log_integral(costly(log_gammas, []), np.c_[np.zeros(200), shapes], np.full(1, 0.05))
    found = over_log_gammas(1, [], rng)(shapes[:, None])
    np.testing.assert_allclose(found, in_full, rtol=0, atol=TOLERANCE)


def test_the_polynomial_is_restricted_as_the_density_is(rng):
    def normal(x):
        gap = x[:, 0] - x[:, 1]
        return -(gap**2 + LOG_2PI) / 2, np.c_[-gap, gap]

    box, means = Box(np.zeros(1), np.full(1, np.inf)), np.linspace(-2, 3, 11)
    z = np.c_[np.abs(rng.normal(size=256)), np.zeros(256)]
    integrate = integrator(costly(normal, []), box.restrict, z, np.zeros(1), np.ones(1))
    np.testing.assert_allclose(integrate(means[:, None]), special.log_ndtr(means), atol=1e-3)
