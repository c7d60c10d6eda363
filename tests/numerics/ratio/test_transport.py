import numpy as np
import pytest

from pymc_ndc._numerics.density import Unreliable
from pymc_ndc._numerics.ratio.transport import fit_transport

from ..densities import assert_gradient, cut, density_of, gaussian, standard


def test_a_normal_is_carried_onto_another(rng):
    full, null = standard(3), gaussian(np.array([30.0, -5]), [[4, 1], [1, 1]])
    transport = fit_transport(full, null, rng.normal(size=(256, 3)), 1)
    x = rng.normal(size=(200, 3))
    np.testing.assert_allclose(transport.inverse(transport.forward(x))[0], x)
    # With a perfect map the densities differ everywhere by the ratio of their integrals.
    pulled = density_of(lambda x: transport.pulled_back(null, x))
    np.testing.assert_allclose(pulled.log(x) - full.log(x), np.log(3 / (2 * np.pi)) / 2, atol=0.1)
    assert_gradient(pulled, x[:5])


def test_draws_mostly_outside_the_support_are_refused(rng):
    with pytest.raises(Unreliable, match="undefined at its own draws"):
        fit_transport(cut(standard(2), -1), standard(1), rng.normal(size=(256, 2)), 1)


def test_later_rounds_do_not_follow_a_wild_gradient(rng):
    def with_gradient(x):
        log, gradient = standard(3).with_gradient(x)
        gradient[0] -= 30 * x[0]
        return log, gradient

    full, null, x = density_of(with_gradient), standard(2), rng.normal(size=(256, 3))
    x[0] = 2
    fits = (fit_transport(full, null, x, 1, rounds=rounds) for rounds in (1, 4))
    first, last = ((fit.pulled_back(null, x)[0] - standard(3).log(x)).mean() for fit in fits)
    assert last > first - 0.1
