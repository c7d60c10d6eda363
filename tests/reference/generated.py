"""Small random models with answers by quadrature, and rewrites that must not change them.

In each, η = a + link(b) × x, with a scale s where the likelihood has one, and b is tested.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

from .quadrature import log_integral

expit, gammaln, log_expit = special.expit, special.gammaln, special.log_expit
REWRITES = ("none", "shuffled rows", "split rows", "pm.Data", "vector", "kernel", "spare variable")


@dataclass(frozen=True)
class Prior:
    """`log` is the normalised density of u, the variable on its unbounded scale."""

    family: str
    parameters: dict
    log: Callable
    grid: np.ndarray
    support: str = "real"

    def declare(self, name, **options):
        return getattr(pm, self.family)(name, **self.parameters, **options)

    def value(self, u):
        return {"real": np.asarray, "positive": np.exp, "unit": expit}[self.support](u)


def _grid(low, high):
    return np.sinh(np.linspace(np.arcsinh(low), np.arcsinh(high), 25))


def real_prior(rng, family, centre, width):
    if family == "NormalMixture":
        sds = width * np.array([10 ** rng.uniform(-3, -0.5), 1])
        parts = [stats.norm(centre, sd).logpdf for sd in sds]
        return Prior(
            family,
            {"w": [0.5, 0.5], "mu": [centre] * 2, "sigma": sds},
            lambda u: np.logaddexp(parts[0](u), parts[1](u)) - np.log(2),
            np.r_[
                _grid(centre - 9 * width, centre + 9 * width), centre + sds[0] * np.arange(-4, 5)
            ],
        )
    parameters, exact = {
        "Normal": ({"mu": centre, "sigma": width}, stats.norm(centre, width)),
        "Laplace": ({"mu": centre, "b": width}, stats.laplace(centre, width)),
        "StudentT": ({"nu": 3, "mu": centre, "sigma": width}, stats.t(3, centre, width)),
        "Cauchy": ({"alpha": centre, "beta": width}, stats.cauchy(centre, width)),
        "Logistic": ({"mu": centre, "s": width}, stats.logistic(centre, width)),
        "Gumbel": ({"mu": centre, "beta": width}, stats.gumbel_r(centre, width)),
        "SkewNormal": (
            {"mu": centre, "sigma": width, "alpha": 2},
            stats.skewnorm(2, centre, width),
        ),
        "Uniform": (
            {"lower": centre - 3 * width, "upper": centre + 3 * width},
            stats.uniform(centre - 3 * width, 6 * width),
        ),
    }[family]
    # Past the bulk of the prior too, where data in conflict with it put the posterior.
    low, high = exact.ppf([1e-7, 1 - 1e-7])
    if family != "Uniform":
        low, high = min(low, -width) - 60, max(high, width) + 60
    return Prior(
        family, parameters, exact.logpdf, np.r_[_grid(low, high), exact.ppf([0.1, 0.5, 0.9])]
    )


def positive_prior(rng, family, width):
    k, shift = 10 ** rng.uniform(-3, 0.7), np.log(width)
    sd = 10 ** rng.uniform(-0.5, 1)
    # The density of v = u - shift, and its range.
    parameters, log, low, high = {
        "HalfNormal": (
            {"sigma": width},
            lambda v: v - np.exp(2 * v) / 2 + np.log(2 / np.pi) / 2,
            *(-40, 6),
        ),
        "Exponential": ({"lam": 1 / width}, lambda v: v - np.exp(v), -40, 8),
        "HalfCauchy": (
            {"beta": width},
            lambda v: np.log(2 / np.pi) - np.logaddexp(v, -v),
            *(-40, 40),
        ),
        "LogNormal": (
            {"mu": shift, "sigma": sd},
            stats.norm(0, sd).logpdf,
            -9 * sd - 9,
            9 * sd + 9,
        ),
        "Gamma": (
            {"alpha": k, "beta": 1 / width},
            lambda v: k * v - np.exp(v) - gammaln(k),
            *(-20 / k - 30, 8),
        ),
        "InverseGamma": (
            {"alpha": 1 + k, "beta": width},
            lambda v: -(1 + k) * v - np.exp(-v) - gammaln(1 + k),
            *(-12, 40),
        ),
    }[family]
    grid = np.r_[_grid(low + shift, high + shift), shift + np.arange(-2, 3)]
    return Prior(family, parameters, lambda u: log(u - shift), grid, "positive")


def unit_prior(rng):
    k = 10 ** rng.uniform(-2.5, 1)
    return Prior(
        "Beta",
        {"alpha": k, "beta": k},
        lambda u: k * (log_expit(u) + log_expit(-u)) - special.betaln(k, k),
        _grid(-20 / k - 30, 20 / k + 30),
        "unit",
    )


REAL = ["Normal", "Laplace", "StudentT", "Cauchy", "Logistic"]
ODD = ["Gumbel", "SkewNormal", "Uniform", "NormalMixture"]
POSITIVE = ["HalfNormal", "Exponential", "HalfCauchy", "LogNormal", "Gamma", "InverseGamma"]
# name: (in NumPy, in PyTensor)
LINKS = {
    "identity": (lambda b: b, lambda b: b),
    "tanh": (lambda b: 2 * np.tanh(b), lambda b: 2 * pt.tanh(b)),
    "sigmoid": (lambda b: 4 * expit(b) - 2, lambda b: 4 * pt.sigmoid(b) - 2),
    "exp": (np.expm1, pt.expm1),
    "softplus": (lambda b: np.logaddexp(b, 0) - 0.7, lambda b: pt.softplus(b) - 0.7),
    "hinge": (lambda b: np.maximum(b, -0.5), lambda b: pt.maximum(b, -0.5)),
}


@dataclass(frozen=True)
class Likelihood:
    """`log` may leave out what depends on y alone. `information` is one row's, on η."""

    draw: Callable
    log: Callable
    information: Callable
    observe: Callable
    scaled: bool = False
    trials: int = 1


def _location_scale(standard, log_kernel, information, observe):
    return Likelihood(
        lambda rng, e, s: e + s * standard.rvs(size=len(e), random_state=rng),
        lambda y, e, s: log_kernel((y - e) / s) - np.log(s),
        lambda e, s: information / s**2 + 0 * e,
        observe,
        scaled=True,
    )


def _binomial(trials):
    return Likelihood(
        lambda rng, e, s: rng.binomial(trials, expit(e)),
        lambda y, e, s: y * log_expit(e) + (trials - y) * log_expit(-e),
        lambda e, s: trials * expit(e) * expit(-e),
        lambda e, s: partial(pm.Binomial, n=trials, logit_p=e),
        trials=trials,
    )


LIKELIHOODS = {
    "Normal": _location_scale(
        stats.norm, lambda z: -z * z / 2, 1, lambda e, s: partial(pm.Normal, mu=e, sigma=s)
    ),
    "StudentT": _location_scale(
        stats.t(3),
        lambda z: -2 * np.log1p(z * z / 3),
        2 / 3,
        lambda e, s: partial(pm.StudentT, nu=3, mu=e, sigma=s),
    ),
    "Laplace": _location_scale(
        stats.laplace, lambda z: -np.abs(z), 1, lambda e, s: partial(pm.Laplace, mu=e, b=s)
    ),
    "Bernoulli": Likelihood(
        lambda rng, e, s: rng.binomial(1, expit(e)),
        lambda y, e, s: log_expit((2 * y - 1) * e),
        lambda e, s: expit(e) * expit(-e),
        lambda e, s: partial(pm.Bernoulli, logit_p=e),
    ),
    "Binomial": _binomial(12),
    "Poisson": Likelihood(
        lambda rng, e, s: rng.poisson(np.exp(np.minimum(e, 6))),
        lambda y, e, s: y * e - np.exp(e),
        lambda e, s: np.exp(e),
        lambda e, s: partial(pm.Poisson, mu=pt.exp(e)),
    ),
    "Exponential": Likelihood(
        lambda rng, e, s: rng.exponential(np.exp(np.clip(e, -6, 6))),
        lambda y, e, s: -e - y * np.exp(-e),
        lambda e, s: 1 + 0 * e,
        lambda e, s: partial(pm.Exponential, lam=pt.exp(-e)),
    ),
}


@dataclass(frozen=True)
class Generated:
    priors: dict  # of b, and of a and s where they are free
    link: str
    family: str
    x: np.ndarray
    y: np.ndarray
    null: float

    def __repr__(self):
        priors = "; ".join(f"{k} ~ {p.family} {p.parameters}" for k, p in self.priors.items())
        return f"{self.family}, {self.link}, {len(self.y)} rows; {priors}"

    def _tested(self, rewrite):
        prior = self.priors["b"]
        if rewrite == "vector":
            return prior.declare("b", shape=1)[0]
        if rewrite == "kernel" and prior.family in REAL:
            dist = getattr(pm, prior.family).dist(**prior.parameters)
            return pm.CustomDist("b", logp=lambda b: pm.logp(dist, b) + 2.5, initval=0.1)
        return prior.declare("b")

    def model(self, rewrite="none"):
        rows = np.arange(len(self.y))
        if rewrite == "shuffled rows":
            rows = np.random.default_rng(0).permutation(rows)
        # A variable of its own that says nothing of b is no part of the sample.
        pieces = np.array_split(rows, 2 if rewrite == "split rows" and len(rows) > 3 else 1)
        with pm.Model() as model:
            effect = LINKS[self.link][1](self._tested(rewrite))
            a, s = (
                self.priors[k].declare(k) if k in self.priors else v for k, v in zip("as", (0, 1))
            )
            if rewrite == "spare variable":
                pm.Normal("spare")
            for i, piece in enumerate(pieces):
                x, y = self.x[piece], self.y[piece]
                if rewrite == "pm.Data":
                    x, y = pm.Data("x", x), pm.Data("response", y)
                LIKELIHOODS[self.family].observe(a + effect * x, s)(f"y{i}", observed=y)
        return model

    def _log_unit_information(self, eta, s):
        """As docs/method.md defines it, for an intercept that is absent or has a normal prior."""
        likelihood, link, x = LIKELIHOODS[self.family], LINKS[self.link][0], self.x
        weights, n = likelihood.information(eta, s), len(x) * likelihood.trials
        precision = self.priors["a"].parameters["sigma"] ** -2 if "a" in self.priors else 1e200
        follow = -(weights @ x) / (weights.sum(axis=1) + precision)
        data, own = (weights * (x + follow[:, None]) ** 2).sum(axis=1), follow**2 * precision
        slope = (link(self.null + 1e-5) - link(self.null - 1e-5)) / 2e-5
        return 2 * np.log(slope * (data + own)) - np.log(n * data + own)

    def exact(self, rounds=18):
        """log BF01; and log NDC01, where the unit information has a closed form."""
        tested, nuisance = self.priors["b"], [k for k in "sa" if k in self.priors]

        def log_rest(b, us, calibrated=False):
            values = {k: self.priors[k].value(u)[:, None] for k, u in zip(nuisance, us)}
            eta = values.get("a", 0) + LINKS[self.link][0](b)[:, None] * self.x
            log = LIKELIHOODS[self.family].log(self.y, eta, values.get("s", 1)).sum(axis=1)
            log = log + sum(self.priors[k].log(u) for k, u in zip(nuisance, us))
            if calibrated:
                log = log - self._log_unit_information(eta, values.get("s", 1)) / 2
            return np.where(log < np.inf, log, -np.inf)

        def at_null(calibrated):
            def log_density(*us):
                return log_rest(np.array([self.null]), us, calibrated)

            return log_integral(log_density, grids, 3 * rounds).item()

        grids = [self.priors[k].grid for k in nuisance]
        full = log_integral(
            lambda u, *us: tested.log(u) + log_rest(tested.value(u), us),
            [tested.grid, *grids],
            rounds,
        ).item()
        exact = {"log_bf01": at_null(False) - full}
        if "a" not in self.priors or self.priors["a"].family == "Normal":
            # The null is at u = 0, where the slope of b in u is 1, or 1/4 for a proportion.
            log_height = tested.log(0.0) + np.log(4) * (tested.support == "unit")
            exact["log_ndc01"] = float(at_null(True) - full + log_height + np.log(2 * np.pi) / 2)
        return exact


def generate(seed):
    rng = np.random.default_rng(seed)
    width, support = 10 ** rng.uniform(-0.7, 3), rng.choice(3, p=[0.7, 0.22, 0.08])
    centre = width * rng.uniform(-2.5, 2.5) * (rng.uniform() < 0.3)
    tested = [
        lambda: real_prior(rng, rng.choice([*REAL, "Normal", *ODD]), centre, width),
        lambda: positive_prior(rng, rng.choice(POSITIVE), width),
        lambda: unit_prior(rng),
    ][support]()
    link = str(rng.choice([*LINKS, *["identity"] * 3])) if support == 0 else "identity"
    family, null = str(rng.choice(list(LIKELIHOODS))), float(tested.value(0.0))
    likelihood, priors = LIKELIHOODS[family], {"b": tested}
    if rng.uniform() < 0.7:
        priors["a"] = real_prior(
            rng, rng.choice([*REAL, *["Normal"] * 4]), 0, 10 ** rng.uniform(0, 2)
        )
    n = int(rng.choice([1, 2, 3, 5, 8, 12, 20, 50, 100]))
    if likelihood.scaled and rng.uniform() < 0.8:
        # Two rows can be fitted exactly, and quadrature cannot follow a prior that piles up there.
        families = POSITIVE if n > 2 else [k for k in POSITIVE if k not in ("Gamma", "LogNormal")]
        priors["s"] = positive_prior(rng, rng.choice(families), 10 ** rng.uniform(0, 2))
    x = [rng.normal(size=n), rng.normal(2, 0.5, n), (np.arange(n) + 1.0) % 2][rng.choice(3)]
    effect = LINKS[link][0](tested.value(rng.normal() * rng.choice([0, 0.3, 1])))
    y = likelihood.draw(rng, ("a" in priors) * rng.normal() + effect * x, 1.0)
    if rng.uniform() < 0.25:
        if likelihood.scaled or family == "Exponential":
            y[0] += 20  # an outlier
        elif family == "Poisson":
            y = y * (x < np.median(x))  # an empty cell, or no counts at all
        else:
            y = likelihood.trials * (x >= np.median(x))  # separation
    return Generated(priors, link, family, x, y, null)
