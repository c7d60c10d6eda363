"""The test of a correlation."""

from typing import Any

import numpy as np
import pymc as pm

from .._errors import Refused
from ._pairs import Pair, as_sample, check_varies, pair_of

# Two points always lie on a line.
MIN_PAIRS = 3
# A correlation nearer than this to ±1 is a line, but for rounding.
PERFECT = 1e-12


def _stretched_beta(shape: Any, size: Any) -> Any:
    return 2 * pm.Beta.dist(shape, shape, size=size) - 1


def correlation(x: Any, y: Any, *, tau: float = 1 / 3) -> Pair:
    """Is the correlation `rho` of a bivariate normal sample zero?

    These are the models of R's `correlationBF`. The means and the log standard deviations are
    flat, and (`rho` + 1) / 2 is Beta(1 / `tau`, 1 / `tau`).

    Parameters
    ----------
    x, y : array_like
    tau : float
        R's `rscale`. At 1 the correlation is uniform.

    Examples
    --------
    >>> m0, m1 = ndc.models.correlation([1, 2, 3, 4, 5], [2, 1, 4, 3, 6])
    """
    x, y = as_sample(x, "x"), as_sample(y, "y")
    if len(x) != len(y) or len(x) < MIN_PAIRS:
        raise Refused(f"x and y must have one length, {MIN_PAIRS} or more: {len(x)}, {len(y)}.")
    check_varies(x, "x")
    check_varies(y, "y")
    if 1 - abs(np.corrcoef(x, y)[0, 1]) < PERFECT:
        raise Refused("y is a linear function of x, so there is no noise and nothing to test.")
    pairs = np.c_[x, y]

    def build(tau: Any, with_effect: bool) -> None:
        mu = pm.Flat("mu", shape=2, initval=pairs.mean(axis=0))
        log_sigma = pm.Flat("log_sigma", shape=2, initval=np.log(pairs.std(axis=0)))
        sigma = pm.Deterministic("sigma", pm.math.exp(log_sigma))
        mean, spread = mu[1], sigma[1]
        if with_effect:
            bounds = pm.distributions.transforms.Interval(-1, 1)
            rho = pm.CustomDist("rho", 1 / tau, dist=_stretched_beta, default_transform=bounds)
            pm.Deterministic("theta", rho)
            mean = mean + rho * pm.math.exp(log_sigma[1] - log_sigma[0]) * (x - mu[0])
            spread = spread * pm.math.sqrt(1 - rho**2)
        # As x, and y given x, the model compiles much sooner than with MvNormal.
        pm.Normal("x", mu[0], sigma[0], observed=x)
        pm.Normal("y", mean, spread, observed=y)

    return pair_of(build, tau)
