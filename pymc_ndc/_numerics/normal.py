"""A normal prior: its density, and its probability of a box."""

from functools import lru_cache

import numpy as np
from scipy import special

from .box import Box
from .density import LOG_2PI, Density

# Of a probability in several dimensions, which is found by quasi-Monte Carlo. It adds as much to a
# log Bayes factor's error, where it is small beside the default of 0.01.
RELATIVE_ERROR = 3e-3
# In standard deviations. Across a narrower side the density is as good as constant, and the
# difference of two distribution functions loses digits.
MIN_WIDTH = 1e-4


@lru_cache(256)
def _standard_mass(lower: tuple, upper: tuple, correlation: tuple) -> float:
    """A box's probability under unit variances. A rough pass sets the absolute tolerance."""
    from scipy import stats

    matrix = np.reshape(correlation, (len(lower), -1)) + 1e-7 * np.eye(len(lower))

    def mass(error: float) -> float:
        normal = stats.multivariate_normal(cov=matrix, seed=0, abseps=error, allow_singular=True)
        return float(normal.cdf(upper, lower_limit=lower))

    rough = mass(0.1)
    return mass(RELATIVE_ERROR * min(rough, 1 - rough) + 1e-300)


@np.errstate(all="ignore")
def log_interval_mass(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The log probability of each interval under a standard normal distribution."""
    # Each is reflected to the left, where the log CDF keeps its digits.
    lower, upper = np.where(lower > 0, [-upper, -lower], [lower, upper])
    below, above = special.log_ndtr([lower, upper])
    in_tail = above + np.log1p(-np.exp(below - above))
    central = np.log((special.erf(upper / 2**0.5) - special.erf(lower / 2**0.5)) / 2)
    return np.where(upper < -1, in_tail, central)


@np.errstate(divide="ignore")
def log_box_mass(
    box: Box, centre: np.ndarray, precision: np.ndarray, forms: np.ndarray | None = None
) -> float:
    """The log probability that a multivariate normal variable, or `forms` of it, is in the box."""
    used, covariance = box.has_bound, np.linalg.inv(precision)
    if forms is not None:
        centre, covariance = forms @ centre, forms @ covariance @ forms.T
    covariance = covariance[np.ix_(used, used)]
    spread = np.sqrt(np.diag(covariance))
    lower, upper = ((edge - centre)[used] / spread for edge in (box.lower, box.upper))
    correlation = (covariance / np.outer(spread, spread)).round(8)
    if np.any(correlation != np.eye(len(spread))):
        # A very narrow side is widened, and the probability is scaled back in proportion.
        factor = np.maximum(1, MIN_WIDTH / (upper - lower))
        more = np.where(factor > 1, (MIN_WIDTH - (upper - lower)) / 2, 0)
        lower, upper = lower - more, upper + more
        keys = (tuple(x.ravel().tolist()) for x in (lower, upper, correlation))
        return float(np.log(_standard_mass(*keys)) - np.log(factor).sum())
    return float(log_interval_mass(lower, upper).sum())


def normal_density(
    centre: np.ndarray, precision: np.ndarray, support: Box, leading: int
) -> Density:
    """A normal density of a point's first coordinates, normalised within their support."""
    size = len(centre)
    constant = (np.linalg.slogdet(precision)[1] - size * LOG_2PI) / 2
    constant -= log_box_mass(support, centre, precision)

    def with_gradient(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offset, gradient = z[:, :size] - centre, np.zeros(z.shape)
        gradient[:, :size] = -offset @ precision
        return constant + np.vecdot(offset, gradient[:, :size]) / 2, gradient

    return Density(lambda z: with_gradient(z)[0], with_gradient, leading)
