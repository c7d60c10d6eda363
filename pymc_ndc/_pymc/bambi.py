"""Bambi's models and traces. Bambi itself is never imported."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from .._errors import Refused
from .formula import check_coding, predictor_of
from .formula_terms import FormulaTerms, marginality
from .graph import ModelGraph
from .predictor import Predictor

# A predictor with a smaller mean is already centred, up to rounding.
CENTRED_TOLERANCE = 1e-10


def is_bambi(model: Any) -> bool:
    """Whether this is a bambi.Model, judged by the modules of its classes."""
    return any(base.__module__.startswith("bambi.") for base in type(model).__mro__)


def _name(term: Any) -> str:
    """A term's name in the PyMC model."""
    return term.alias or term.name


class Bambi(FormulaTerms):
    """An adapter for a bambi.Model: its PyMC model, and what its formula says of the terms."""

    def __init__(self, model: Any) -> None:
        if not model.built:
            model = copy(model)
            model.build()
        self._model = model
        self.pymc_model: pm.Model = model.backend.model
        # Terms are read from the formula's objects, which change less between versions of Bambi
        # than its backend does.
        self._components = list(model.conditional_parameters.values())
        terms = [term for c in self._components for term in c.common_terms.values()]
        for term in terms:
            check_coding(term.term)
        # A factor with one level has no columns, and a variable with no elements is a constant.
        if empty := [self.pymc_model[_name(term)] for term in terms if not term.data.size]:
            values = {rv: np.zeros(rv.shape.eval(mode="FAST_COMPILE")) for rv in empty}
            self.pymc_model = pm.do(self.pymc_model, values)

    def terms(self) -> dict[str, set[str]]:
        needs: dict[str, set[str]] = {}
        for component in self._components:
            terms = list(component.common_terms.values())
            factors = {_name(term): {c.name for c in term.term.components} for term in terms}
            needs |= marginality(factors)
        return needs

    def term_names(self) -> list[str]:
        kinds = ("common_terms", "hsgp_terms", "group_specific_terms")
        return [_name(t) for c in self._components for k in kinds for t in getattr(c, k).values()]

    def coefficients(self) -> None:
        return None

    @cached_property
    def predictors(self) -> dict[str, Predictor]:
        found: dict[str, Predictor] = {}
        for component in (c for c in self._components if c.common_terms):
            terms = {_name(term): term.term for term in component.common_terms.values()}
            prefix = f"{component.prefix}_" if component.prefix else ""
            found |= dict.fromkeys(terms, predictor_of(terms, component.design.common.data, prefix))
        return found

    def _centring(self) -> list[tuple[str, list[str], np.ndarray]]:
        """Each centred intercept, with its terms and the means of their columns."""
        return [
            (
                _name(c.intercept_term),
                [_name(term) for term in c.common_terms.values()],
                np.column_stack([term.data for term in c.common_terms.values()]).mean(axis=0),
            )
            for c in self._components
            if self._model.center_predictors and c.intercept_term and c.common_terms
        ]

    def centring_error(self, name: str) -> Refused | None:
        for intercept, _, means in self._centring():
            if intercept == name and np.abs(means).max() > CENTRED_TOLERANCE:
                return Refused(
                    f"Bambi puts the prior of {intercept!r} on the intercept at the predictors' "
                    "means, but reports the one at zero. To test that one, build the model with "
                    "center_predictors=False."
                )
        return None

    def reported(self, graph: ModelGraph) -> dict[str, Any]:
        """Each intercept that centring has shifted, as the trace shows it."""
        found = {}
        for intercept, terms, means in self._centring():
            if np.abs(means).max() > CENTRED_TOLERANCE:
                own, shape = graph.dims(intercept), graph.shapes[intercept]
                columns = []
                for term in terms:
                    order = np.argsort([dim not in own for dim in graph.dims(term)], kind="stable")
                    columns.append(graph.expression(term).transpose(*order).reshape((*shape, -1)))
                shift = (pt.concatenate(columns, axis=-1) * means).sum(axis=-1)
                found[intercept] = graph.expression(intercept) - shift
        return found

    def restore(self, posterior: xr.Dataset) -> xr.Dataset:
        """Undo what Bambi does to a trace: it uncentres intercepts and drops the offsets."""
        if "modeling_interface" not in posterior.attrs:
            return posterior
        restored = {}
        for intercept, terms, means in self._centring():
            if not {intercept, *terms} <= set(posterior.data_vars):
                continue
            dims = posterior[intercept].dims
            columns = [posterior[term].transpose(*dims, ...).values for term in terms]
            flat = [x.reshape(*posterior[intercept].shape, -1) for x in columns]
            restored[intercept] = posterior[intercept] + np.concatenate(flat, axis=-1) @ means
        free = {rv.name for rv in self.pymc_model.free_RVs}
        for component in self._components:
            for term in component.group_specific_terms.values():
                name = _name(term)
                scale = f"{name}_{term.hyperprior_alias.get('sigma', 'sigma')}"
                if f"{name}_offset" in free and {name, scale} <= set(posterior.data_vars):
                    restored[f"{name}_offset"] = posterior[name] / posterior[scale]
        return posterior.assign(restored)
