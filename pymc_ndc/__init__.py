"""Bayesian hypothesis tests for PyMC that stay put as the prior widens."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import models as models
    from ._compare import compare as compare
    from ._criteria import criteria as criteria
    from ._datasets import for_each as for_each
    from ._design import design_information as design_information
    from ._errors import Refused as Refused
    from ._hypothesis import hypothesis as hypothesis
    from ._marginal import MarginalLikelihood as MarginalLikelihood
    from ._marginal import marginal_likelihood as marginal_likelihood
    from ._marginal import rank as rank
    from ._plots import plot_conditional as plot_conditional
    from ._plots import plot_inclusion as plot_inclusion
    from ._plots import plot_spectrum as plot_spectrum
    from ._plots import plot_summary as plot_summary
    from ._pymc.distribution import UnitInformation as UnitInformation
    from ._result import Result as Result
    from ._result import UnreliableWarning as UnreliableWarning
    from ._select import Selection as Selection
    from ._select import select as select
    from ._spectrum import spectrum as spectrum
    from ._storage import from_netcdf as from_netcdf
    from ._summary import summary as summary

__version__ = "0.2.0"

# Each name is imported on first use, so that importing the package costs nothing.
_MODULES = {
    "UnitInformation": "_pymc.distribution",
    "design_information": "_design",
    "compare": "_compare",
    "hypothesis": "_hypothesis",
    "summary": "_summary",
    "for_each": "_datasets",
    "spectrum": "_spectrum",
    "criteria": "_criteria",
    "marginal_likelihood": "_marginal",
    "rank": "_marginal",
    "select": "_select",
    "from_netcdf": "_storage",
    "plot_spectrum": "_plots",
    "plot_conditional": "_plots",
    "plot_summary": "_plots",
    "plot_inclusion": "_plots",
    "Result": "_result",
    "MarginalLikelihood": "_marginal",
    "Selection": "_select",
    "UnreliableWarning": "_result",
    "Refused": "_errors",
}
__all__ = [*_MODULES, "models"]


def __getattr__(name: str) -> Any:
    if name == "models":
        return import_module(".models", __name__)
    if name in _MODULES:
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
