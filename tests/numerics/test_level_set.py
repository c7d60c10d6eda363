import numpy as np
import pytest

from pymc_ndc._numerics.box import Box
from pymc_ndc._numerics.level_set import LevelSet
from pymc_ndc._numerics.roots import find_roots

RNG = np.random.default_rng(0)
PROBES = np.vstack([RNG.normal(1, 1, (32, 2)), RNG.normal(0, 30, (64, 2))])


def level_set(formula):
    @np.errstate(all="ignore")
    def function(x):
        slopes = [formula(*(x + 1e-30j * axis).T).imag * 1e30 for axis in np.eye(2)]
        return formula(*x.T), np.transpose(slopes)

    return LevelSet(function, PROBES, 32, Box.everything(2), lambda x: np.ones(len(x), bool))


@pytest.mark.parametrize(
    ("formula", "slopes"),
    [
        (lambda a, b: np.exp(a - 2 * b) - 1, [-2]),
        (lambda a, b: a / b - 3, [-3]),
        (lambda a, b: (a + b) ** 2, [1]),
        (lambda a, b: a * (a - b), [-1, 0]),
    ],
)
def test_the_planes_of_a_set(formula, slopes):
    found = level_set(formula)
    planes = found.planes(4)
    assert sorted(p.normal[1] / p.normal[0] for p in planes) == pytest.approx(slopes, abs=1e-8)
    assert all(found.holds([plane]) for plane in planes) and found.is_smooth


def test_a_curve_and_a_point():
    assert level_set(lambda a, b: a * b - 1e-2).planes(4) is None
    assert level_set(lambda a, b: a * b - 1e-2).flat() is None
    assert len(level_set(lambda a, b: a**2 + b**2).flat()) == 2


def test_a_ratio_changes_sign_at_its_pole():
    sides = level_set(lambda a, b: a / b - 3).sides(4)
    assert len(sides.planes) == 2 and sorted(sides.signs.values()) == [-1, -1, 1, 1]


def test_roots_are_found_from_far_off_and_none_is_made_up():
    targets = np.array([1e-8, 2, 1e12, -1])

    def system(x, rows):
        return np.exp(x) - targets[rows, None], np.exp(x)[..., None]

    found = find_roots(system, np.array([[40.0], [-30], [0], [0]]), np.ones(1)).points[:, 0]
    np.testing.assert_allclose(found, np.r_[np.log(targets[:3]), np.nan], atol=1e-10)
