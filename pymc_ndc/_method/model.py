"""All that the method knows of a model. `_pymc.adapter` provides it for PyMC's."""

from typing import NamedTuple, Protocol

import numpy as np

from .._errors import NoCalibration, NotApplicable
from .._numerics.density import Batched, Density, Estimate
from .._numerics.information.curvature import Terms
from .prior import Prior


class Likelihood(NamedTuple):
    """The likelihood apart from the priors, for the criteria that count observations."""

    density: Density
    pointwise: Batched  # the log likelihood of each row of the data: (point, row)
    rows: int
    sample_size: float  # a row may hold many observations
    synthetic: bool = False  # the rows were made up to match summary statistics


class NestedModel(Protocol):
    """A model of points (θ, φ), and the null model that it has where θ is at `null`.

    θ is on its own scale. φ has no bounds, and its densities include the Jacobian. The members
    from `log_offset` on are optional.
    """

    @property
    def null(self) -> np.ndarray:
        """The value of θ at which the constraints of every hypothesis bind."""

    @property
    def prior(self) -> Prior:
        """Of θ."""

    @property
    def joint(self) -> Density:
        """The prior times the likelihood."""

    @property
    def rest(self) -> Density:
        """The same without θ's prior."""

    @property
    def null_density(self) -> Density:
        """The null model's prior times its likelihood, on φ alone."""

    @property
    def data_density(self) -> Density:
        """What stands for data: the likelihood, and the priors of any group effects."""

    @property
    def prior_draws(self) -> np.ndarray:
        """Rows (θ, φ), with NaN wherever a coordinate cannot be drawn."""

    @property
    def log_offset(self) -> Estimate:
        """What the log Bayes factor lacks through priors that are neither normalised nor shared."""
        return Estimate(0.0)

    @property
    def truncated(self) -> bool:
        """Whether the prior is known to be zero somewhere within θ's box of support."""
        return False

    @property
    def profiled(self) -> np.ndarray:
        """Which coordinates of φ are fitted beside θ. Variance components are held instead."""
        return np.ones(self.prior_draws.shape[1] - len(self.null), bool)

    @property
    def has_too_few_rows(self) -> bool:
        """Whether there are fewer rows than coefficients, so that no design could identify θ."""
        return False

    @property
    def no_unit_information(self) -> str | None:
        """Why θ's information, even if it can be measured, gives no unit."""
        return None

    @property
    def advice(self) -> str:
        """A cure for failed sampling that the model's own form suggests."""
        return ""

    def data_rule_out(self, z: np.ndarray) -> bool:
        """Whether the likelihood is zero, and not merely undefined, at all of these points."""
        return bool(np.isneginf(self.data_density.log(z)).all())

    def information_terms(self, example: np.ndarray) -> Terms:
        """What the automatic unit information needs. `example` is a point of M0's posterior."""
        raise NoCalibration("the model cannot simulate data.")

    def likelihood(self) -> Likelihood:
        raise NotApplicable("the model has no likelihood by rows.")

    def priors(self) -> tuple[Density, Density]:
        """`null_density` and `joint`, without the likelihood."""
        raise NotApplicable("the model has no priors apart from its likelihood.")

    def with_tau_scaled(self, factor: float) -> "NestedModel | None":
        """The model at another τ, if τ is one of its inputs. Other priors may read it too."""
        return None
