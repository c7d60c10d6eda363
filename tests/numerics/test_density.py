import numpy as np
import pytest

from pymc_ndc._numerics.density import (
    Estimate,
    chunks,
    constant,
    held,
    pinned,
    product,
    rows,
    thinned,
)

from .densities import assert_gradient, gaussian, log_gamma, standard


@pytest.mark.parametrize("copies", [1, 2**13, 2**20])
def test_chunks_are_the_rows_in_order(copies, rng):
    draws = rng.normal(size=(3, 7, 4))
    np.testing.assert_array_equal(np.vstack(list(chunks(draws, copies))), rows(draws))


def test_thinning_spans_all_chains():
    assert thinned(np.arange(21).reshape(3, 7, 1), 5).ravel().tolist() == [0, 5, 10, 15, 20]


def test_held_and_pinned_coordinates(rng):
    density, x = gaussian(np.arange(3.0), 1 + np.eye(3)), rng.normal(size=(5, 2))
    first, middle = pinned(density, np.ones(1)), held(density, np.ones(3), np.array([0, 2]))
    for column, part in enumerate([first, middle]):
        np.testing.assert_allclose(part.log(x), density.log(np.insert(x, column, 1, axis=1)))
        assert_gradient(part, x)


def test_a_product_is_zero_where_it_is_undefined(rng):
    x = rng.normal(size=(5, 2))
    assert_gradient(product(standard(2), log_gamma(2), -0.5), x)
    assert np.isneginf(product(constant(-np.inf), constant(-np.inf), -1).log(x)).all()


def test_errors_add_in_quadrature():
    assert Estimate(1, 3).plus(Estimate(2, 4), -1) == (-1, 5)
