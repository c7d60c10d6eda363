import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from pymc_ndc._numerics.model_space import Guide, ModelSpace, explore, starts

from .densities import assert_mean

FREE = ModelSpace(np.zeros((3, 3), bool), None)
GUIDE = Guide(np.array([0.5, 2, 3]), 0.4 + 0.6 * np.eye(3), np.arange(3), 50)


def test_an_interaction_needs_its_main_effects():
    space = ModelSpace(np.array([[0, 0, 0], [0, 0, 0], [1, 1, 0]], bool), 0.5)
    models = space.every_model()
    assert len(models) == 5
    assert models[models[:, 2]].all()


def test_the_beta_binomial_prior_is_uniform_on_the_size():
    models = FREE.every_model()
    np.testing.assert_allclose(
        np.bincount(models.sum(axis=1), np.exp(FREE.log_prior(models))), 0.25
    )


def test_draws_agree_with_enumeration(rng):
    models = FREE.every_model()
    exact = special.softmax(GUIDE(models) + FREE.log_prior(models)) @ models
    draws = explore(FREE, GUIDE, starts(FREE, GUIDE), rng)
    for term in range(3):
        assert_mean(1.0 * draws[..., term], exact[term], 0.01)


def test_a_guide_learns_what_it_gets_wrong():
    models = np.tile(FREE.every_model(), (50, 1))
    evidence = GUIDE(models) + 3 - 2 * models[:, 0]
    np.testing.assert_allclose(GUIDE.taught(models, evidence)(models), evidence, atol=0.01)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 9), st.integers(0, 1000), st.sampled_from([None, 0.5, 0.1]))
def test_prior_odds_are_those_of_enumeration(size, seed, rate):
    rng = np.random.default_rng(seed)
    direct = np.tril(rng.random((size, size)) < rng.random(), -1)
    order, eye = rng.permutation(size), np.eye(size, dtype=bool)
    space = ModelSpace((np.linalg.matrix_power(direct | eye, size) & ~eye)[order][:, order], rate)
    models = space.every_model()
    exact = special.softmax(space.log_prior(models)) @ models
    np.testing.assert_allclose(special.expit(space.prior_log_odds), exact)


def test_prior_odds_of_all_pairs_of_many_predictors(rng):
    """With k of 19 predictors in, each of their pairs is in or out."""
    needs = np.zeros((190, 190), bool)
    needs[np.arange(19, 190)[:, None], np.transpose(np.triu_indices(19, 1))] = True
    k, order = np.arange(20), rng.permutation(190)
    shares = special.comb(19, k) * 2 ** special.comb(k, 2)
    found = ModelSpace(needs[order][:, order], 0.5).prior_log_odds[order < 19]
    np.testing.assert_allclose(found, np.log(shares @ k / (shares @ (19 - k))))
