"""The normal linear model with the default priors of R's BayesFactor."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pymc as pm

from .._api.settings import check_positive
from .._pymc.distribution import UnitInformation
from .._pymc.formula_terms import FormulaTerms
from .._pymc.predictor import Held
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

    def _effects(self, name: str, held: Held) -> None:
        """A term's own variable, from its coefficients: a slope, or a value for each cell."""
        terms = self.design.predictor.terms
        terms[name] = terms[name]._replace(held=held)
        keys = [key for key in terms[name].codings if key in self.dims]
        values = pm.math.dot(self._by_cell(name), self.model[held.name][held.positions])
        shape = [len(terms[name].codings[key]) for key in keys]
        dims = [self.dims[key] for key in keys]
        pm.Deterministic(name, values.reshape(shape) if keys else values[0], dims=dims)

    def _by_cell(self, name: str) -> np.ndarray:
        codings = self.design.predictor.terms[name].codings
        return reduce(np.kron, [x for key, x in codings.items() if key in self.dims], np.eye(1))

    def fixed(self, name: str, scale: float) -> Any:
        """Given g, each orthonormal contrast of the effects is Normal(0, g × scale² × σ²).

        A row of a balanced design has 1 / cells of the information of a row for each cell. g is
        not summed out, so that it can keep its prior in a contrast that spans several terms.
        """
        cells, columns = self._by_cell(name), self.design.predictor.terms[name].columns
        g = pm.InverseGamma(self.name(f"g_{name}"), 0.5, 0.5)
        information, tau = cells.T @ cells / len(cells), scale / len(cells) ** 0.5
        vector = self.name(f"{name}_contrasts")
        coefficients = UnitInformation(vector, information / (g * self.sigma**2), tau=tau)
        self._effects(name, Held(vector, np.arange(columns.shape[1])))
        return pm.math.dot(columns, coefficients)

    def slopes(self, scale: float) -> Any:
        """All have one prior. Given that some are 0, it is the Zellner-Siow prior of the rest."""
        predictor, vector = self.design.predictor, self.name("slopes")
        x = np.hstack([predictor.terms[name].columns for name in predictor.sloped])
        x, start = x - x.mean(axis=0), 0
        information = x.T @ x / len(x) / self.sigma**2
        slopes = UnitInformation(vector, information, tau=scale, family="cauchy")
        for name in predictor.sloped:
            end = start + predictor.terms[name].columns.shape[1]
            self._effects(name, Held(vector, np.arange(start, start := end)))
        return pm.math.dot(x, slopes)

    def random(self, name: str, scale: float) -> Any:
        """Of several random factors, only the combinations with data have effects."""
        keys, random = self.design.random[name], self.design.random_factors
        factors = {key: random[key] for key in keys if key in random}
        fixed = {key: self.design.predictor.factors[key] for key in keys if key not in random}
        seen, codes = np.unique([f.codes for f in factors.values()], axis=1, return_inverse=True)
        if (group := ":".join(factors)) not in self.dims:
            levels = (np.take(f.levels, own) for f, own in zip(factors.values(), seen))
            self.dims[group] = self._dim(group, list(map(":".join, zip(*levels))))
        g = pm.InverseGamma(self.name(f"g_{name}"), 0.5, 0.5)
        spread, dims = scale * self.sigma * pm.math.sqrt(g), [self.dims[k] for k in (group, *fixed)]
        if fixed:
            effects = pm.ZeroSumNormal(name, spread, n_zerosum_axes=len(fixed), dims=dims)
        else:
            effects = pm.Normal(name, 0, spread, dims=dims)
        return effects[codes.ravel(), *(factor.codes for factor in fixed.values())]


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
