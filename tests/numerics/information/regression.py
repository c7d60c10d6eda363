"""Regressions on an intercept and a tested slope, as the terms of an information."""

import numpy as np

from pymc_ndc._numerics.information.curvature import Terms

# The slope comes first. Its predictor is not centred, so the intercept has to be profiled out.
DESIGN = np.c_[np.linspace(0, 2, 40), np.ones(40)]
# Each family's score in the linear predictor, and its simulator.
POISSON = (lambda y, eta: y - np.exp(eta), lambda eta, rng: rng.poisson(np.exp(eta)))
# Its curvature depends on the data. Its information is 1/3 for each row.
LOGISTIC_ERRORS = (lambda y, eta: np.tanh((y - eta) / 2), lambda eta, rng: rng.logistic(eta))


def terms_of(score, simulate, design=DESIGN, weight_range=None):
    return Terms(
        gradient=lambda z, weights, data: weights * (score(data[0], z @ design.T) @ design),
        simulate=lambda z, rng: [simulate(z @ design.T, rng)],
        counts=np.array([float(len(design))]),
        from_data=np.ones(1, bool),
        profiled=np.ones(1, bool),
        cost=len(design),
        simulated=np.ones(1, bool),
        observed=1,
        weight_range=weight_range,
    )
