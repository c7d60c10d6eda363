import numpy as np
from scipy import special

from pymc_ndc._numerics.model_space import Guide, ModelSpace, explore, starts

from .densities import assert_mean

FREE = ModelSpace(np.zeros((3, 3), bool), beta_binomial=True)
GUIDE = Guide(np.array([0.5, 2, 3]), 0.4 + 0.6 * np.eye(3), np.arange(3), 50)


def test_an_interaction_needs_its_main_effects():
    space = ModelSpace(np.array([[0, 0, 0], [0, 0, 0], [1, 1, 0]], bool), beta_binomial=False)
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
