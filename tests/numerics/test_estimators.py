"""The estimators on exact Gaussian draws, with no PyMC."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, special, stats

from pymc_ndc._numerics.density import Density, pinned
from pymc_ndc._numerics.metric import Metric
from pymc_ndc._numerics.ratio.anneal import anneal
from pymc_ndc._numerics.ratio.bridge import bridge
from pymc_ndc._numerics.ratio.bridged import bridged_ratio
from pymc_ndc._numerics.ratio.flow import Flow, Weights
from pymc_ndc._numerics.ratio.lattice import lattice
from pymc_ndc._numerics.sampling.chains import Checks, nested_rhat, variance_of_sum
from pymc_ndc._numerics.sampling.fold import Fold
from pymc_ndc._numerics.sampling.posterior import Posterior


def gaussian(mean, covariance):
    precision = np.linalg.inv(covariance)

    def with_gradient(x):
        gradient = (mean - x) @ precision
        return 0.5 * ((x - mean) * gradient).sum(axis=1), gradient

    return Density(lambda x: with_gradient(x)[0], with_gradient, min(len(mean), 6))


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(0, 20), st.floats(0, 40))
def test_ratio_of_gaussians(seed, extra, nuisance, distance):
    rng, size = np.random.default_rng(seed), extra + nuisance
    root = rng.normal(size=(size, 2 * size)) * np.exp(3 * rng.normal(size=(size, 1)))
    covariance = root @ root.T
    mean = distance * np.sqrt(np.diag(covariance)) / extra
    draws = mean + rng.normal(size=(4, 500, 2 * size)) @ root.T
    density = gaussian(mean, covariance)
    ratio = bridged_ratio(
        Posterior.of(density, draws, Checks()),
        Posterior(pinned(density, np.zeros(extra))),
        extra,
        rng,
    )
    exact = stats.multivariate_normal.logpdf(
        np.zeros(extra),
        mean[:extra],
        stats.Covariance.from_cholesky(np.linalg.cholesky(covariance[:extra, :extra])),
    )
    assert abs(ratio.estimate.value - exact) < 4 * ratio.estimate.mcse + 1e-4


def test_bridge_with_unequal_samples():
    rng = np.random.default_rng(0)
    value, mcse = bridge(
        [700 + 0.5 + rng.normal(size=(4, 250))], [700 - 0.5 + rng.normal(size=(4, 2000))]
    ).estimate()
    assert abs(value - 700) < 4 * mcse < 0.1


def test_annealing_between_distant_densities():
    rng = np.random.default_rng(0)
    start, end = gaussian(np.zeros(2), np.eye(2)), gaussian(np.array([8.0, 0]), np.eye(2) / 4)
    (value, mcse), _ = anneal(start, end.with_gradient, rng.normal(size=(4, 500, 2)), 2048, rng)
    assert abs(value + np.log(4)) < 4 * mcse < 0.6


@pytest.mark.parametrize("size", [1, 3, 50])
def test_the_lattice_is_unbiased_with_two_nodes(size):
    rule = lattice(size)
    nodes, log_reference = rule.nodes(rule.draw(20_000, np.random.default_rng(0)), 2)
    means = (
        np.exp(
            special.logsumexp(
                stats.norm.logpdf(nodes, 0.3 / size).sum(axis=2) - log_reference, axis=1
            )
        )
        / 2
    )
    assert abs(means.mean() - 1) < 4 * stats.sem(means)


@pytest.mark.parametrize("chains", [4, 64])
def test_errors_allow_for_autocorrelation(chains):
    draws = signal.lfilter(
        [1], [1, -0.9], np.random.default_rng(0).normal(size=(chains, 128_000 // chains))
    )
    assert variance_of_sum(draws) == pytest.approx(draws.size / 0.1**2, rel=0.35)


def test_nested_rhat_needs_no_long_chains():
    rng = np.random.default_rng(0)
    draws = signal.lfilter([1], [1, -0.5], rng.normal(size=(256, 20)))[:, 16:, None]
    assert nested_rhat(draws, 8) < 1.02
    # Superchains that remember their starts: B / W is their variance over the draws'.
    starts = np.linspace(-1, 1, 8)
    expected = np.sqrt(1 + starts.var(ddof=1) * 0.75)
    apart = draws + starts.repeat(32)[:, None, None]
    assert nested_rhat(apart, 8) == pytest.approx(expected, abs=0.04)


def test_the_flow_inverts_and_has_the_right_jacobian():
    rng, zeros = np.random.default_rng(0), Weights.zeros(3, 4)
    flow = Flow(zeros.like(0.2 * rng.normal(size=zeros.flat().size) * zeros.free()))
    w, score = rng.normal(size=(2, 1, 7))
    y, log_det = flow.forward(w)
    np.testing.assert_allclose(flow.inverse(y)[0], w)
    (above, up), (below, down) = (flow.forward(w + step * np.eye(7)) for step in (1e-6, -1e-6))
    jacobian = (above - below) / 2e-6
    assert np.linalg.slogdet(jacobian)[1] == pytest.approx(log_det[0])
    np.testing.assert_allclose(
        flow.point_gradient(w, score)[0], jacobian @ score[0] + (up - down) / 2e-6, atol=1e-6
    )
    np.testing.assert_allclose(flow.pushed_score(w, flow.point_gradient(w, score)), score)


@given(st.integers(0, 10**6), st.integers(2, 4))
def test_any_fold_keeps_the_integral(seed, count):
    rng = np.random.default_rng(seed)
    modes = [
        Metric(rng.normal(0, 2, 1), rng.uniform(0.5, 2, 1), np.ones((1, 1)), np.empty((1, 0)))
        for _ in range(count)
    ]

    def with_gradient(x):
        return stats.norm.logpdf(x[:, 0]), -x

    folded = Fold(modes).apply(Density(lambda x: with_gradient(x)[0], with_gradient, 1))
    grid, step = np.linspace(-80, 80, 32001, retstep=True)
    log, gradient = folded.with_gradient(grid[:, None])
    assert np.exp(folded.log(grid[:, None])).sum() * step == pytest.approx(1)
    heights = np.exp(log)
    assert np.gradient(heights, step) == pytest.approx(heights * gradient[:, 0], abs=0.002)
