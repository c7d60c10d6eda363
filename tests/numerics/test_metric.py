import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymc_ndc._numerics.density import Unreliable
from pymc_ndc._numerics.metric import Metric

from .densities import gaussian


@given(st.integers(0, 1000), st.integers(1, 6))
def test_a_normal_is_fitted_exactly_from_points_of_any_spread(seed, size):
    rng = np.random.default_rng(seed)
    root, x = rng.normal(size=(size, 3 * size)), rng.uniform(size=(30, size))
    metric = Metric.fit(x, gaussian(np.zeros(size), root @ root.T).with_gradient(x)[1], size)
    axes = metric.stretch(np.eye(size))
    np.testing.assert_allclose(axes.T @ axes, root @ root.T, atol=1e-4)


def test_the_maps_of_a_sparse_metric_agree(rng):
    x, gradient = rng.normal(size=(2, 12, 9))
    metric, (shift, log_scale) = Metric.fit(x, gradient, 2), rng.normal(size=(2, 9))
    axes = metric.stretch(np.eye(9))
    assert metric.ridge.shape == (2, 7)
    assert metric.log_det == pytest.approx(np.linalg.slogdet(axes)[1])
    np.testing.assert_allclose(metric.colour(metric.whiten(x)), x)
    np.testing.assert_allclose(metric.white_gradient(gradient), gradient @ axes.T)
    np.testing.assert_allclose(metric.coloured_gradient(gradient @ axes.T), gradient)
    moved = metric.moved(shift, log_scale)
    np.testing.assert_allclose(moved.colour(x), metric.colour(shift + np.exp(log_scale) * x))
    given = metric.colour(np.insert(x[:, 1:], 0, 0, axis=1))[:, 1:]
    np.testing.assert_allclose(metric.given_first(1).colour(x[:, 1:]), given)


def test_undefined_gradients_are_refused(rng):
    with pytest.raises(Unreliable, match="undefined at its own draws"):
        Metric.fit(rng.normal(size=(9, 2)), np.full((9, 2), np.nan), 2)
