"""Slices of densities whose integrals are known."""

import numpy as np
import pytest
from scipy import special

from pymc_ndc._numerics.density import LOG_2PI
from pymc_ndc._numerics.importance.proposals import Proposals
from pymc_ndc._numerics.slices.normals import Slices
from pymc_ndc._numerics.slices.search import has_other_mass
from pymc_ndc._numerics.slices.weights import Independent, Sampler, Trace

from ..densities import assert_close, cut, log_gamma, mixture, standard

SHAPES = np.array([20.0, 30, 40, 50])
# Each slice holds one coordinate, the last of them far from the posterior.
HELD, FREE = np.array([3, 3.4, 1]), np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3]])
SLICES = Slices(log_gamma(SHAPES), np.eye(3, 4) * HELD[:, None], FREE)
EXACT = special.gammaln(SHAPES[FREE]).sum(axis=1) + SHAPES[:3] * HELD - np.exp(HELD)


def standard_start(slices):
    count, size = slices.free.shape
    return Proposals(np.zeros((count, size)), np.tile(np.eye(size), (count, 1, 1)))


def weighed(slices, start, source, rng):
    return Sampler.fit(slices, start, source, 0.01, rng).integrals(0.01, 0, rng)


def test_a_normals_draws_give_each_integral(rng):
    [logs], [errors], *_ = weighed(SLICES, standard_start(SLICES), Independent(), rng)
    for log, error, exact in zip(logs, errors, EXACT):
        assert_close((log, error), exact, 0.01)


def test_a_trace_gives_each_integral_over_its_own(rng):
    trace = Trace.of(SLICES.density, np.log(rng.gamma(SHAPES, size=(4, 1000, 4))), np.empty(0))
    whole = special.gammaln(SHAPES).sum()
    [logs], [errors], *_ = weighed(SLICES, trace.normals(SLICES), trace, rng)
    for log, error, exact in zip(logs, errors, EXACT):
        assert_close((log, error), exact - whole, 0.01)
    assert_close(trace.log_integral(rng), whole, 0.01)


def whole_of(density, size=2):
    return Slices(density, np.zeros((1, size)), np.arange(size)[None])


def test_a_normal_is_integrated_exactly(rng):
    slices = whole_of(standard(2))
    found = weighed(slices, standard_start(slices), Independent(), rng)
    np.testing.assert_allclose(found.logs, LOG_2PI)


@pytest.mark.parametrize("density", [cut(standard(2), 1.5), log_gamma(np.full(2, 0.1))])
def test_an_edge_or_a_long_tail_gives_no_estimate(density, rng):
    slices = whole_of(density)
    assert np.isinf(weighed(slices, standard_start(slices), Independent(), rng).errors).all()


@pytest.mark.parametrize(
    ("centre", "share", "scale", "found"),
    [(30, 0.1, 3, True), (0, 0.1, 1000, True), (2, 0.1, 1e-3, True), (30, 1e-12, 3, False)],
)
def test_other_mass_is_found_if_it_matters(centre, share, scale, found, rng):
    slices = whole_of(mixture([[0, 0], [centre, centre]], [1, share], [1, scale]))
    prior = rng.normal(centre, scale, (128, 2))
    assert has_other_mass(slices, standard_start(slices), prior, 0, rng) == found
