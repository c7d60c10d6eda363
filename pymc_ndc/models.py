"""Classical tests, each as a pair (M0, M1) of ordinary PyMC models for `compare`.

In each, τ is the `pm.Data` named "tau", and the tested parameter is named "theta".
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from scipy import linalg, special

from ._api.settings import check_positive
from ._errors import Refused, WrongType
from ._inputs import as_numbers
from ._pymc.distribution import UnitInformation

__all__ = ["behrens_fisher", "t_test", "two_way_table"]
Pair = tuple[pm.Model, pm.Model]


def _pair(build: Callable[[Any, bool], None], tau: float, summarised: bool = False) -> Pair:
    check_positive("tau", tau)
    models = pm.Model(model=None), pm.Model(model=None)
    for model, with_effect in zip(models, (False, True)):
        with model:
            build(pm.Data("tau", float(tau)), with_effect)
        model.rows_are_synthetic = summarised
        model.potential_roles = {potential.name: "prior" for potential in model.potentials}
    return models


def _number(value: Any, name: str) -> float:
    number = as_numbers(value, name)
    if number.ndim:
        raise WrongType(f"{name} must be one number, not {value!r}.")
    return float(number)


def _sample(values: Any, name: str) -> np.ndarray:
    sample = as_numbers(values, name)
    if sample.ndim != 1 or len(sample) < 2:
        raise Refused(f"{name} must be one column of at least two values, not {sample.shape}.")
    return sample


def _check_varies(sample: np.ndarray, name: str) -> None:
    if np.ptp(sample) == 0:
        raise Refused(f"{name} is constant, so its variance cannot be estimated.")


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
    `tau` too.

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
        _with_moments(n, mean, variance) if summarised else [_sample(y1, "y1"), _sample(y2, "y2")]
    )
    if len(samples) != 2:
        raise Refused("n, mean and variance must each have two values.")
    if not (_number(kappa, "kappa") >= 0 and _number(lam, "lam") >= 0):
        raise Refused(f"kappa and lam must not be negative: {kappa}, {lam}.")
    if not lam:
        _check_varies(samples[0], "y1")
        _check_varies(samples[1], "y2")

    mean_of_all = np.concatenate(samples).mean()
    centre = mean_of_all if origin is None else _number(origin, "origin")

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
        pm.Normal("y1", mu + v[0] * theta, pm.math.sqrt(v[0]), observed=samples[0])
        pm.Normal("y2", mu - v[1] * theta, pm.math.sqrt(v[1]), observed=samples[1])

    return _pair(build, tau, summarised)


def two_way_table(counts: Any, tau: float = 1.0) -> Pair:
    """Are the rows and columns of a table of counts independent?

    The counts are Poisson, and every orthonormal contrast of their log means has the prior
    Normal(0, τ² × cells), as in Spitzner (2014), section 3.2. M0 has no interaction contrasts.

    Parameters
    ----------
    counts : array_like or DataFrame
        An r × c table, such as a `pd.crosstab` without margins.
    tau : float

    Examples
    --------
    >>> m0, m1 = ndc.models.two_way_table([[4, 16], [1, 21]], tau=10)
    """
    table = as_numbers(counts, "counts")
    if table.ndim != 2 or min(table.shape) < 2:
        raise Refused(f"counts must be a table of at least 2 × 2, not of shape {table.shape}.")
    if np.any(table < 0) or np.any(table % 1) or not table.any():
        raise Refused("counts must be whole numbers, none negative and not all zero.")
    totals = np.all(table[:-1].sum(axis=0) == table[-1]) & np.all(
        table[:, :-1].sum(axis=1) == table[:, -1]
    )
    if (
        totals
        and min(table.shape) > 2
        and hasattr(counts, "columns")
        and not str(counts.columns[-1]).isdigit()
    ):
        raise Refused("The last row and column of counts are its totals. Use margins=False.")
    rows, columns = (linalg.helmert(size, full=True) for size in table.shape)
    contrasts = np.kron(rows, columns)
    interacts = np.outer(*(np.arange(size) > 0 for size in table.shape)).ravel()
    main, y = contrasts[~interacts], table.ravel().astype(int)

    def build(tau: Any, with_effect: bool) -> None:
        start = main @ np.log(y + 0.5)
        eta = pm.Normal("phi", 0, tau * np.sqrt(y.size), shape=len(main), initval=start) @ main
        if with_effect:
            theta = UnitInformation("theta", 1 / y.size, tau=tau, shape=int(interacts.sum()))
            eta = eta + theta @ contrasts[interacts]
        pm.Poisson("counts", pm.math.exp(eta), observed=y)

    return _pair(build, tau)


def _t_samples(y1: Any, y2: Any, paired: bool) -> list[np.ndarray]:
    samples = [_sample(y, name) for y, name in ((y1, "y1"), (y2, "y2")) if y is not None]
    if paired:
        if len(samples) != 2 or len(samples[0]) != len(samples[1]):
            raise Refused("A paired test needs y1 and y2 of the same length.")
        samples = [samples[0] - samples[1]]
    _check_varies(np.concatenate([y - y[0] for y in samples]), "The sample")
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
) -> Pair:
    """Is a mean, a mean difference, or the difference of two means at its null value?

    The default is the Jeffreys-Zellner-Siow prior: the effect in standard deviations is
    Cauchy(0, `tau`), and the common variance and mean have improper priors.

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

    Examples
    --------
    >>> m0, m1 = ndc.models.t_test(t=3.5, n=(20, 20))
    """
    summarised, null = y1 is None, _number(null, "null")
    if (
        summarised == (n is None)
        or (summarised and y2 is not None)
        or ((mean is not None or variance is not None or not summarised) and t is not None)
    ):
        raise Refused("Pass either the samples, or n with t, or n with mean and variance.")
    if t is not None:
        counts = as_numbers(n, "n").ravel()
        effect = null + _number(t, "t") * np.sqrt((1 / np.maximum(counts, 1)).sum())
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
        if with_effect:
            location = UnitInformation("theta", 1 / sigma**2, tau=tau, null=null, family=family)
        if len(samples) == 2:
            sides = np.repeat([sizes[1], -sizes[0]], sizes) / len(y)
            location = pm.Flat("mu", initval=y.mean()) + location * sides
        pm.Normal("y", location, sigma, observed=y)

    return _pair(build, tau, summarised)
