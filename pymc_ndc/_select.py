"""The result of a selection. Pickles name this module."""

from dataclasses import dataclass

import pandas as pd

from ._report.text import BASES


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
        For each element: its `prob` of being in the model, the `mcse` of that, and the
        model-averaged posterior `mean` and `sd`.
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

    @property
    def reliable(self) -> bool:
        return self.failure is None

    def _heading(self) -> str:
        if self.failure:
            return f"No reliable selection: {self.failure}"
        scope = "all" if self.enumerated else "searched"
        return f"{len(self.models)} sub-models ({scope}), by the {BASES[self.basis]}."

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.inclusion.round(3)}"

    def _repr_html_(self) -> str:
        table = self.inclusion.round(3).to_html(classes="tex2jax_ignore mathjax_ignore")
        return f"<p>{self._heading()}</p>{table}"
