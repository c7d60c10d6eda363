"""Bayesian hypothesis tests for PyMC that stay put as the prior widens."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import models as models
    from ._api.compare import compare as compare
    from ._api.criteria import criteria as criteria
    from ._api.design import design_information as design_information
    from ._api.for_each import for_each as for_each
    from ._api.hypothesis import hypothesis as hypothesis
    from ._api.marginal import marginal_likelihood as marginal_likelihood
    from ._api.marginal import rank as rank
    from ._api.plots import plot_conditional as plot_conditional
    from ._api.plots import plot_inclusion as plot_inclusion
    from ._api.plots import plot_spectrum as plot_spectrum
    from ._api.plots import plot_summary as plot_summary
    from ._api.select import select as select
    from ._api.spectrum import spectrum as spectrum
    from ._api.summary import summary as summary
    from ._errors import Refused as Refused
    from ._errors import UnreliableWarning as UnreliableWarning
    from ._marginal import MarginalLikelihood as MarginalLikelihood
    from ._pymc.distribution import UnitInformation as UnitInformation
    from ._result import Result as Result
    from ._result import from_netcdf as from_netcdf
    from ._select import Selection as Selection

__version__ = "0.2.0"

# Each name is imported on first use, so that importing the package costs nothing.
_NAMES = {
    "_pymc.distribution": ["UnitInformation"],
    "_api.design": ["design_information"],
    "_api.compare": ["compare"],
    "_api.hypothesis": ["hypothesis"],
    "_api.summary": ["summary"],
    "_api.for_each": ["for_each"],
    "_api.spectrum": ["spectrum"],
    "_api.criteria": ["criteria"],
    "_api.marginal": ["marginal_likelihood", "rank"],
    "_api.select": ["select"],
    "_api.plots": ["plot_spectrum", "plot_conditional", "plot_summary", "plot_inclusion"],
    "_result": ["from_netcdf", "Result"],
    "_marginal": ["MarginalLikelihood"],
    "_select": ["Selection"],
    "_errors": ["UnreliableWarning", "Refused"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = [*_MODULES, "models"]


def __getattr__(name: str) -> Any:
    if name == "models":
        return import_module(".models", __name__)
    if name in _MODULES:
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
