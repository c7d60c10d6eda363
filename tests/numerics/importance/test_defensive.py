from dataclasses import replace

import numpy as np
import pytest

from pymc_ndc._numerics.importance.defensive import is_regular, lost_mass
from pymc_ndc._numerics.modes.peaks import fit_normal

from ..densities import gaussian, log_gamma, standard


def test_only_a_near_normal_posterior_is_regular(rng):
    assert is_regular(fit_normal(standard(3), rng.normal(size=(256, 3))))
    assert not is_regular(fit_normal(log_gamma(0.1), np.log(rng.gamma(0.1, size=(256, 3)))))


@pytest.mark.parametrize("size", [2, 12])
@pytest.mark.parametrize(("share", "matters"), [(0.05, True), (1e-5, False)])
def test_a_plateau_is_reported_if_it_matters(size, share, matters, rng):
    narrow, wide = standard(size), gaussian(np.zeros(size), np.diag([1e6] + [1] * (size - 1)))

    def log(x):
        return np.logaddexp(narrow.log(x), wide.log(x) + np.log(share / 1e3))

    own = fit_normal(narrow, rng.normal(size=(256, size)))
    prior = rng.normal(size=(256, size)) * np.r_[1e3, np.ones(size - 1)]
    lost = lost_mass(replace(narrow, log=log), own, prior, rng)
    assert (lost is not None) == matters
    assert lost is None or np.median(np.abs(lost[:, 0])) > 100
