from . import models as models
from ._api.anova import anova as anova
from ._api.compare import compare as compare
from ._api.contrasts import contrasts as contrasts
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
from ._api.rank_hypotheses import rank_hypotheses as rank_hypotheses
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

__version__: str
