"""A marginal likelihood as a result. Pickles name this module."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._report.text import with_error


@dataclass(frozen=True, repr=False)
class MarginalLikelihood:
    """The log of the data's probability under a model.

    Attributes
    ----------
    log_value, mcse : float
        NaN if unreliable.
    reliable : bool
    diagnostics : dict
        As in `Result`, with `raw_log_value` if unreliable.
    """

    log_value: float
    mcse: float
    diagnostics: Mapping[str, Any]

    @property
    def reliable(self) -> bool:
        return "failure" not in self.diagnostics

    def __repr__(self) -> str:
        if not self.reliable:
            return f"No reliable marginal likelihood: {self.diagnostics['failure']}"
        return f"log marginal likelihood = {with_error(self.log_value, self.mcse)}"
