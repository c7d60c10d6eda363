"""All that the method knows of a model. `_pymc.adapter` provides it for PyMC's."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from .._errors import NoCalibration, NotApplicable
from .._numerics.density import ZERO, Batched, Density, Estimate, batches
from .._numerics.information.curvature import Terms
from .prior import Prior


class Subset(NamedTuple):
    """The log likelihoods of a few rows of the data, and what they `cost` at one point."""

    # From (point, coordinate) and each point's own row numbers: (point, chosen row).
    logs: Callable[[np.ndarray, np.ndarray], np.ndarray]
    cost: int


class Likelihood(NamedTuple):
    """The likelihood apart from the priors, for the criteria that count observations."""

    density: Density
    pointwise: Batched  # the log likelihood of each row of the data: (point, row)
    rows: int
    sample_size: float  # a row may hold many observations
    synthetic: bool = False  # the rows were made up to match summary statistics
    # For so many rows, a way to evaluate them without the others, if there is one.
    shortcut: Callable[[int], Subset | None] = lambda size: None

    def subset(self, size: int) -> Subset:
        """For any `size` of the rows."""

        def picked(z: np.ndarray, chosen: np.ndarray) -> np.ndarray:
            pieces = batches(len(z), self.rows)
            return np.vstack(
                [np.take_along_axis(self.pointwise(z[i]), chosen[i], 1) for i in pieces]
            )

        short = self.shortcut(size)
        return (
            short if short and short.cost < self.density.cost else Subset(picked, self.density.cost)
        )


class NestedModel(Protocol):
    """A model of points (θ, φ), and the null model that it has where θ is at `null`.

    θ is on its own scale. φ has no bounds, and its densities include the Jacobian. Nothing changes
    a model, and a subclass may leave out whatever has a default here.
    """

    null: np.ndarray  # the point null, and the centre of the unit-information prior
    prior: Prior  # of θ
    joint: Density  # the prior times the likelihood
    rest: Density  # the same, divided by `prior.density`
    null_density: Density  # the null model's prior times its likelihood, on φ alone
    # Added to log BF01: the normalisers of priors that the two models do not share.
    log_offset: Estimate = ZERO
    # Whether the prior is known to be zero somewhere within θ's box of support.
    truncated: bool = False

    def prior_draws(self) -> np.ndarray:
        """Rows (θ, φ), with NaN wherever a coordinate cannot be drawn."""

    def data_density(self) -> Density:
        """What stands for data: the likelihood, and the priors of any group effects."""

    def profiled(self) -> np.ndarray:
        """Which coordinates of φ are fitted beside θ. Variance components are held instead."""

    def scales(self) -> np.ndarray | None:
        """With group effects: the coordinates given which the others are nearly normal.

        θ is among them only if it has a spread at zero.
        """
        return None

    def has_too_few_rows(self) -> bool:
        """Whether there are fewer rows than coefficients, so that no design could identify θ."""
        return False

    def no_unit_information(self) -> str | None:
        """Why θ's information, even if it can be measured, gives no unit."""
        return None

    def advice(self) -> str:
        """A cure for failed sampling that the model's own form suggests."""
        return ""

    def data_rule_out(self, z: np.ndarray) -> bool:
        """Whether the likelihood is zero, and not merely undefined, at all of these points."""
        return False

    def information_terms(self, example: np.ndarray) -> Terms:
        """What the automatic unit information needs. `example` is a point of M0's posterior."""
        raise NoCalibration("the model cannot simulate data.")

    def likelihood(self) -> Likelihood:
        raise NotApplicable("the model has no likelihood by rows.")

    def priors(self) -> tuple[Density, Density]:
        """`null_density` and `joint`, without the likelihood."""
        raise NotApplicable("the model has no priors apart from its likelihood.")

    def with_tau_scaled(self, factor: float) -> NestedModel | None:
        """The model at another τ, if τ is one of its inputs. Other priors may read it too."""
        return None
