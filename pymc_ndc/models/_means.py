"""Tests of normal means."""

from typing import Any

import numpy as np
import pymc as pm
from scipy import special

from .._errors import Refused
from .._inputs import as_numbers
from .._pymc.distribution import UnitInformation
from ._pairs import Pair, as_number, as_sample, check_varies, pair_of


def _with_moments(n: Any, mean: Any, variance: Any) -> list[np.ndarray]:
    """Samples with exactly these statistics, which are all that a normal likelihood reads."""
    if n is None or mean is None or variance is None:
        raise Refused("Pass either the samples, or all of n, mean and variance.")
    columns = [as_numbers(x, k).ravel() for k, x in dict(n=n, mean=mean, variance=variance).items()]
    if len({len(column) for column in columns}) > 1:
        raise Refused("n, mean and variance must each have one value for each sample.")
    sizes, means, variances = columns
    if np.any(sizes < 2) or np.any(sizes % 1) or np.any(variances <= 0):
        raise Refused(
            f"Each n must be a whole number from 2, and each variance positive: {n}, {variance}."
        )
    scores = [special.ndtri((np.arange(size) + 0.5) / size) for size in sizes]
    return [m + np.sqrt(v) * z / z.std(ddof=1) for m, v, z in zip(means, variances, scores)]


def behrens_fisher(
    y1: Any = None,
    y2: Any = None,
    *,
    tau: float = 1.0,
    n: Any = None,
    mean: Any = None,
    variance: Any = None,
    kappa: float = 0.0,
    lam: float = 0.0,
    origin: float | None = None,
) -> Pair:
    """Do two normal samples with unequal variances have the same mean?

    The models are those of Spitzner (2014), section 3.1. The common mean has a prior with scale
    `tau` too. M1 has the `difference` of the means, first less second. Its `theta` is that over the
    sum of the variances.

    Parameters
    ----------
    y1, y2 : array_like
    tau : float
    n, mean, variance : pairs of numbers
        Summary statistics, in place of the samples.
    kappa, lam : float
        Each variance has the prior lam / σ² ~ χ²(kappa). Zeros give the improper 1 / σ².
    origin : float
        The centre of the common mean's prior. The paper's is 0. By default it is the mean of all
        the data, so that no answer depends on their origin.

    Examples
    --------
    >>> m0, m1 = ndc.models.behrens_fisher(n=(20, 12), mean=(50, 55), variance=(12, 40), tau=100)
    """
    summarised = y1 is None and y2 is None
    if not summarised and (
        y1 is None or y2 is None or any(x is not None for x in (n, mean, variance))
    ):
        raise Refused("Pass either both samples, or n, mean and variance.")
    samples = (
        _with_moments(n, mean, variance)
        if summarised
        else [as_sample(y1, "y1"), as_sample(y2, "y2")]
    )
    if len(samples) != 2:
        raise Refused("n, mean and variance must each have two values.")
    if not (as_number(kappa, "kappa") >= 0 and as_number(lam, "lam") >= 0):
        raise Refused(f"kappa and lam must not be negative: {kappa}, {lam}.")
    if not lam:
        check_varies(samples[0], "y1")
        check_varies(samples[1], "y2")

    mean_of_all = np.concatenate(samples).mean()
    centre = mean_of_all if origin is None else as_number(origin, "origin")

    def build(tau: Any, with_effect: bool) -> None:
        start = np.array([sample.var() + lam for sample in samples])
        if kappa and lam:
            v = pm.InverseGamma("variance", kappa / 2, lam / 2, shape=2, initval=start)
        else:
            log_v = pm.Flat("log_variance", shape=2, initval=np.log(start))
            v = pm.Deterministic("variance", pm.math.exp(log_v))
            if kappa or lam:
                pm.Potential("variance_prior", -(kappa * log_v + lam / v).sum() / 2)
        mu = pm.Normal("mu", centre, tau / pm.math.sqrt((1 / v).sum()), initval=mean_of_all)
        theta = UnitInformation("theta", v.sum(), tau=tau) if with_effect else 0
        if with_effect:
            pm.Deterministic("difference", v.sum() * theta)
        pm.Normal("y1", mu + v[0] * theta, pm.math.sqrt(v[0]), observed=samples[0])
        pm.Normal("y2", mu - v[1] * theta, pm.math.sqrt(v[1]), observed=samples[1])

    return pair_of(build, tau, summarised)


def _t_samples(y1: Any, y2: Any, paired: bool) -> list[np.ndarray]:
    samples = [as_sample(y, name) for y, name in ((y1, "y1"), (y2, "y2")) if y is not None]
    if paired:
        if len(samples) != 2 or len(samples[0]) != len(samples[1]):
            raise Refused("A paired test needs y1 and y2 of the same length.")
        samples = [samples[0] - samples[1]]
    check_varies(np.concatenate([y - y[0] for y in samples]), "The sample")
    return samples


def t_test(
    y1: Any = None,
    y2: Any = None,
    paired: bool = False,
    *,
    null: float = 0.0,
    tau: float = 0.5**0.5,
    family: str = "cauchy",
    n: Any = None,
    mean: Any = None,
    variance: Any = None,
    t: float | None = None,
    standardised: bool = False,
) -> Pair:
    """Is a mean, a mean difference, or the difference of two means at its null value?

    The default is the Jeffreys-Zellner-Siow prior: the effect in standard deviations is
    Cauchy(0, `tau`), and the common variance and mean have improper priors. M1 has `theta` also as
    the `mean` of one sample, or else the `difference`. Its `effect_size` is `theta` less `null`, in
    standard deviations.

    Parameters
    ----------
    y1, y2 : array_like
        With both, the effect is the mean of `y1` less that of `y2`.
    paired : bool
    null, tau, family
        As in `UnitInformation`.
    n, mean, variance : numbers, or pairs for two samples
        Summary statistics, in place of the samples. For a paired test, those of the differences.
    t : float
        The t statistic, in place of `mean` and `variance`.
    standardised : bool
        `compare` tests `effect_size` and not `theta`, so a `rope` is in standard deviations, as
        R's `nullInterval` is.

    Examples
    --------
    >>> m0, m1 = ndc.models.t_test(t=3.5, n=(20, 20))
    """
    summarised, null = y1 is None, as_number(null, "null")
    if (
        summarised == (n is None)
        or (summarised and y2 is not None)
        or ((mean is not None or variance is not None or not summarised) and t is not None)
    ):
        raise Refused("Pass either the samples, or n with t, or n with mean and variance.")
    if t is not None:
        counts = as_numbers(n, "n").ravel()
        effect = null + as_number(t, "t") * np.sqrt((1 / np.maximum(counts, 1)).sum())
        mean, variance = [effect, 0][: len(counts)], np.ones(len(counts))
    samples = _with_moments(n, mean, variance) if summarised else _t_samples(y1, y2, paired)
    if len(samples) > 2 - paired:
        raise Refused(
            "A t-test takes one sample or two; a paired one, the differences' statistics."
        )
    y, sizes = np.concatenate(samples), [len(sample) for sample in samples]
    spread = np.concatenate([sample - sample.mean() for sample in samples]).std()

    def build(tau: Any, with_effect: bool) -> None:
        sigma = pm.Deterministic("sigma", pm.math.exp(pm.Flat("log_sigma", initval=np.log(spread))))
        location: Any = float(null)
        if with_effect and standardised:
            size = UnitInformation("effect_size", 1, tau=tau, family=family)
            location = pm.Deterministic("theta", null + sigma * size)
        elif with_effect:
            location = UnitInformation("theta", 1 / sigma**2, tau=tau, null=null, family=family)
            pm.Deterministic("effect_size", (location - null) / sigma)
        if with_effect:
            pm.Deterministic("difference" if paired or len(samples) == 2 else "mean", location)
        if len(samples) == 2:
            sides = np.repeat([sizes[1], -sizes[0]], sizes) / len(y)
            location = pm.Flat("mu", initval=y.mean()) + location * sides
        pm.Normal("y", location, sigma, observed=y)

    return pair_of(build, tau, summarised)
