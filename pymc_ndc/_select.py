"""The result of a selection. Pickles name this module."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any

import pandas as pd

from ._errors import Refused
from ._report.text import BASES

MODEL_PRIORS = {
    "beta-binomial": "each number of terms is equally probable (beta-binomial)",
    "uniform": "each sub-model is equally probable",
}


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Posterior probabilities of sub-models and of their terms.

    Attributes
    ----------
    models : DataFrame
        Best first: whether each term is in, the `log_evidence` against the full model, its `mcse`,
        and `prob`. After a search it has the sub-models that were visited, and `prob` sums to an
        estimate of their share.
    inclusion : DataFrame
        For each term: its `prob` of being in the model, the `mcse` of that, and its `prior_prob`.
        `log_evidence10` is the log of its posterior odds over its prior odds, which is the
        inclusion Bayes factor or NDC, with the error `evidence_mcse`. It is NaN where a search saw
        too few sub-models on one side, or where one that matters to it failed. A term with one
        element has a `mean` and an `sd`.
    coefficients : DataFrame
        For each element: its term's `prob` and `mcse`, and the model-averaged posterior `mean` and
        `sd`.
    idata : trace
        Model-averaged draws of all the variables, for ArviZ, `pm.sample_posterior_predictive` or
        Bambi's `predict`. They are made when first asked for.
    model_prior : str or float
    basis : {"ndc", "bayes_factor", "mixed", "unit_information"}
        As in `Result`. It is "mixed" where the sub-models differ.
    enumerated : bool
    failure : str or None
        Why the numbers are NaN, if they are. `reliable` is true without one.
    """

    models: pd.DataFrame
    inclusion: pd.DataFrame
    basis: str
    enumerated: bool
    failure: str | None = None
    coefficients: pd.DataFrame | None = None
    model_prior: str | float | None = None
    _draw: Callable[[], Any] | None = None

    @cached_property
    def idata(self) -> Any:
        if not self._draw:
            raise Refused(f"This selection has no draws: {self.failure or 'run select again.'}")
        return self._draw()

    def __getstate__(self) -> dict[str, Any]:
        """The draws are stored in place of the model that makes them."""
        with suppress(Refused):
            _ = self.idata
        return vars(self) | {"_draw": None}

    @property
    def reliable(self) -> bool:
        return self.failure is None

    def _heading(self) -> str:
        if self.failure:
            return f"No reliable selection: {self.failure}"
        scope = "all" if self.enumerated else "searched"
        heading = f"{len(self.models)} sub-models ({scope}), by the {BASES[self.basis]}."
        if (prior := self.model_prior) is None:
            return heading
        words = MODEL_PRIORS.get(str(prior), f"each term is in with probability {prior}")
        return f"{heading}\nBefore the data, {words}."

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.inclusion.round(3).to_string()}"

    def _repr_html_(self) -> str:
        table = self.inclusion.round(3).to_html(classes="tex2jax_ignore mathjax_ignore")
        return f'<p class="tex2jax_ignore mathjax_ignore">{escape(self._heading())}</p>{table}'
