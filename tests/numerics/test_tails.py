import numpy as np
import pytest

from pymc_ndc._numerics.tails import FURTHEST, RELATIVE_GAP, Limits, continued

from .densities import cut, density_of, standard

LIMITS = Limits(np.array([-20.0]), np.array([20.0]))
POINTS = np.array([[-500.0], [-20.5], [3], [21], [90]])


@pytest.mark.parametrize(
    "density", [standard(1), density_of(lambda x: (-np.abs(x[:, 0]) / 100, -np.sign(x) / 100))]
)
def test_a_parabola_or_a_line_is_continued_exactly(density):
    log, gradient = continued(cut(density, 20, np.nan), LIMITS).with_gradient(POINTS)
    np.testing.assert_allclose(log, density.log(POINTS))
    np.testing.assert_allclose(gradient, density.with_gradient(POINTS)[1])


def test_a_rising_density_is_held_level():
    rising = density_of(lambda x: (x[:, 0].copy(), np.ones(x.shape)))
    assert continued(rising, LIMITS).log(POINTS).tolist() == [-500, -20.5, 3, 20, 20]


def test_a_probability_has_more_digits_at_zero_than_at_one():
    limits = Limits.of_ends(np.zeros(1), np.ones(1))
    np.testing.assert_allclose(np.ravel(limits), [-FURTHEST, -np.log(RELATIVE_GAP)])
