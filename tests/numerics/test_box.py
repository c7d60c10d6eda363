from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pymc_ndc._numerics.box import Box, Shear, ridge

from .densities import assert_gradient, gaussian, mixture, standard

SIDES = [(-1.0, 2.0), (0.0, np.inf), (-np.inf, 0.5)]


def interval(lower, upper):
    return Box(np.array([lower]), np.array([upper]))


@pytest.mark.parametrize("side", SIDES)
def test_a_restricted_density_has_the_mass_of_the_box(side):
    grid, step = np.linspace(-40, 40, 4001, retstep=True)
    mass = np.exp(interval(*side).restrict(mixture([[0]], [1])).log(grid[:, None])).sum() * step
    assert mass == pytest.approx(np.diff(stats.norm.cdf(side))[0])


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("jacobian", [True, False])
def test_a_sheared_box_inverts_and_has_the_right_gradient(side, jacobian, rng):
    box = replace(interval(*side), shear=Shear(np.ones(1), np.array([[2.0, -1]])))
    x = rng.normal(size=(9, 3))
    z = box.constrain(x)[0]
    assert box.holds(z).all()
    np.testing.assert_allclose(box.unconstrain(z), x)
    assert_gradient(box.restrict(standard(3), jacobian), x)


def test_an_edge_is_inside_and_beyond_it_is_undefined():
    x = interval(0.0, 1.0).unconstrain(np.array([[0.0], [1], [2]]))[:, 0]
    assert np.isfinite(x).tolist() == [True, True, False]


@given(st.integers(0, 1000), st.integers(1, 3))
def test_a_box_and_its_complement_hold_each_point_once(seed, size):
    rng = np.random.default_rng(seed)
    box, x = Box(*np.sort(rng.normal(size=(2, size)), axis=0)), rng.normal(size=(200, size))
    assert np.all(sum(part.holds(x) for part in [box, *box.complement()]) == 1)


def test_the_ridge_of_a_normal_is_its_regression(rng):
    density = gaussian(np.zeros(2), [[1, 3], [3, 10]])
    np.testing.assert_allclose(ridge(density, rng.normal(size=(2, 50, 2)), 1), [[3]], rtol=1e-5)


def test_draws_and_starts_are_inside(rng):
    box, draws = interval(0.0, 0.5), rng.normal(size=(4, 100, 2))
    assert box.draws_inside(draws).shape[1] == box.holds(draws).sum(axis=1).min()
    assert box.holds(box.draws_inside(draws)).all()
    assert box.holds(box.starts_from(draws, rng)).all()
