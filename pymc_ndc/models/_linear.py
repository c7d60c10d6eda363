"""The normal linear model with the default priors of R's BayesFactor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm

from .._api.settings import check_positive
from .._pymc.formula_terms import FormulaTerms
from ._design import Design, design_of


class _Builder:
    """Declares a design's terms in the model in context. Each method gives its part of the mean."""

    def __init__(self, design: Design) -> None:
        self.design, self.model = design, pm.modelcontext(None)
        self.taken = {design.response, *design.predictor.terms, *design.random}
        self.dims = {k: self._dim(k, f.levels) for k, f in design.predictor.factors.items()}
        log_sigma = pm.Flat(self.name("log_sigma"), initval=np.log(design.y.std()))
        self.sigma = pm.Deterministic(self.name("sigma"), pm.math.exp(log_sigma))

    def name(self, wanted: str) -> str:
        """The data's own names come first."""
        while wanted in self.taken:
            wanted += "_"
        self.taken.add(wanted)
        return wanted

    def _dim(self, of: str, labels: list[str]) -> str:
        self.model.add_coord(dim := self.name(f"{of.replace('/', '_')}_dim"), labels)
        return dim

    def _spread(self, of: str, scale: float) -> Any:
        """The prior standard deviation of some effects, which is Cauchy once g is summed out."""
        return self.sigma * pm.math.sqrt(pm.InverseGamma(self.name(f"g_{of}"), 0.5, scale**2 / 2))

    def _effects(self, name: str, scale: float, keys: list[str], groups: list[str]) -> Any:
        """They sum to zero over each of the fixed factors `keys`, and not over `groups`."""
        spread, dims = self._spread(name, scale), [*groups, *map(self.dims.get, keys)]
        if not keys:
            return pm.Normal(name, 0, spread, dims=dims)
        return pm.ZeroSumNormal(name, spread, n_zerosum_axes=len(keys), dims=dims)

    def _codes(self, keys: list[str]) -> tuple[np.ndarray, ...]:
        return tuple(self.design.predictor.factors[key].codes for key in keys)

    def fixed(self, name: str, scale: float) -> Any:
        term = self.design.predictor.terms[name]
        assert term.loadings is not None
        cells = term.columns @ np.linalg.pinv(term.loadings)
        return pm.math.dot(cells, self._effects(name, scale, list(term.codings), []).ravel())

    def random(self, name: str, scale: float) -> Any:
        """Of several random factors, only the combinations with data have effects."""
        keys, random = self.design.random[name], self.design.random_factors
        factors, fixed = (
            [random[k] for k in keys if k in random],
            [k for k in keys if k not in random],
        )
        seen, codes = np.unique(np.array([f.codes for f in factors]).T, axis=0, return_inverse=True)
        if (group := ":".join(key for key in keys if key in random)) not in self.dims:
            labels = [":".join(f.levels[i] for f, i in zip(factors, cell)) for cell in seen]
            self.dims[group] = self._dim(group, labels)
        effects = self._effects(name, scale, fixed, [self.dims[group]])
        return effects[codes.ravel(), *self._codes(fixed)]

    def slopes(self, scale: float) -> Any:
        """All have one prior, Zellner's. Given that some are 0, it is Zellner's for the rest."""
        predictor = self.design.predictor
        terms = {name: predictor.terms[name] for name in predictor.sloped}
        x = np.hstack([term.columns for term in terms.values()])
        x = x - x.mean(axis=0)
        # Columns may differ in their units by more than a matrix could be inverted with.
        units = np.outer(x.std(axis=0), x.std(axis=0))
        covariance = np.linalg.inv(x.T @ x / len(x) / units) / units
        spread = self._spread("slopes", scale)
        root = spread * np.linalg.cholesky((covariance + covariance.T) / 2)
        slopes, start = pm.MvNormal(self.name("slopes"), np.zeros(x.shape[1]), chol=root), 0
        for name, term in terms.items():
            own = slopes[start : (start := start + term.columns.shape[1])]
            keys = [key for key in term.codings if key in predictor.factors]
            shape = [len(predictor.factors[key].levels) for key in keys]
            values = pm.math.dot(term.loadings, own).reshape(shape) if keys else own[0]
            pm.Deterministic(name, values, dims=[self.dims[key] for key in keys])
        return pm.math.dot(x, slopes)


def linear(
    formula: str,
    data: Any,
    random: str | Sequence[str] = (),
    *,
    fixed_scale: float = 0.5,
    random_scale: float = 1.0,
    covariate_scale: float = 2**0.5 / 4,
) -> pm.Model:
    """Regression, ANOVA, ANCOVA and repeated measures, with the priors of R's `lmBF`.

    The intercept and log σ are flat. Each factor or interaction of factors has effects that are
    Cauchy in units of σ (Rouder and others 2012). All slopes share the Zellner-Siow prior (Liang
    and others 2008). `hypothesis`, `anova`, `contrasts` and `select` know the terms by name.

    Parameters
    ----------
    formula : str
        Such as "y ~ a * b + x". It has `+`, `-`, `:`, `*`, `**` for R's `^`, and `.` for all other
        columns. Text, categorical and boolean columns are factors, and `C(x)` makes a number one.
        A name with spaces goes in backticks. There are no other functions.
    data : pandas or Polars DataFrame, or dict
    random : str or list of str
        The formula's random factors, such as subjects. A term with one is random too. Its effects
        do not sum to zero over that factor, and `select` keeps it in every sub-model.
    fixed_scale, random_scale, covariate_scale : float
        `rscaleFixed`, `rscaleRandom` and `rscaleCont`, with their defaults.

    Returns
    -------
    pm.Model
        It has `Intercept`, `sigma`, and a variable for each term in the response's units: a slope,
        or effects by level that sum to zero. Covariates are centred.

    Examples
    --------
    >>> data = {"a": list("uv") * 30, "x": np.arange(60) % 7}
    >>> data["y"] = np.random.default_rng(1).normal([0, 2] * 30)
    >>> model = ndc.models.linear("y ~ a + x", data)
    >>> (ndc.anova(model=model, random_seed=1, progressbar=False)["prob_null"] < 0.5).to_dict()
    {'a': True, 'x': False}
    """
    scales = dict(fixed=fixed_scale, random=random_scale, covariate=covariate_scale)
    for kind, scale in scales.items():
        check_positive(f"{kind}_scale", scale)
    design = design_of(formula, data, random)
    predictor = design.predictor
    with pm.Model(model=None) as model:
        build = _Builder(design)
        mean = pm.Flat(build.name("Intercept"), initval=design.y.mean())
        if predictor.sloped:
            mean = mean + build.slopes(covariate_scale)
        for name in (name for name in predictor.terms if name not in predictor.sloped):
            mean = mean + build.fixed(name, fixed_scale)
        for name in design.random:
            mean = mean + build.random(name, random_scale)
        pm.Normal(design.response, mean, build.sigma, observed=design.y)
    model.formula_terms = FormulaTerms(predictor, list(design.random))
    return model
