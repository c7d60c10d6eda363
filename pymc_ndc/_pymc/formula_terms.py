"""What a formula says of a model's terms. `models.linear` leaves one on its model."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from .._errors import Refused
from .graph import ModelGraph
from .predictor import Predictor


def marginality(variables: Mapping[str, set[str]]) -> dict[str, set[str]]:
    """From each term's variables, the lower-order terms that it needs."""
    return {a: {b for b in variables if variables[b] < variables[a]} for a in variables}


class FormulaTerms:
    """Those of one `predictor`, and the `groups` beside it. The trace holds them as they are."""

    def __init__(self, predictor: Predictor, groups: list[str]) -> None:
        self._predictor, self._groups = predictor, groups

    @property
    def predictors(self) -> dict[str, Predictor]:
        """That of each common term, by the term's name."""
        return dict.fromkeys(self._predictor.terms, self._predictor)

    def terms(self) -> dict[str, set[str]]:
        """The common terms, each with the lower-order terms that it needs."""
        return marginality({name: set(t.codings) for name, t in self._predictor.terms.items()})

    def term_names(self) -> list[str]:
        """Of every term that can be absent, in the formula's order: common, smooth and group."""
        return [*self._predictor.terms, *self._groups]

    def coefficients(self) -> list[str] | None:
        """What is tested by default, if the graph need not be searched for it."""
        return list(self._predictor.terms)

    def centring_error(self, name: str) -> Refused | None:
        """The error for testing `name`, if it is an intercept that centring has shifted."""
        return None

    def reported(self, graph: ModelGraph) -> dict[str, Any]:
        """The variables that a trace shows otherwise than the model has them."""
        return {}

    def restore(self, posterior: xr.Dataset) -> xr.Dataset:
        """The draws of the model's own variables."""
        return posterior
