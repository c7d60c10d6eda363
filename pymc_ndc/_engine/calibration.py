"""The calibration c(φ): the conditional Bayes factor that neutral data would give.

NDC01 = BF01 × E[1 / c(φ) | Y, M0], and c is the ratio of a unit-information prior's height at the
null to the actual prior's. For an interval null, their odds on the interval replace the heights.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._api.settings import Settings
from .._errors import Refused
from .._numerics.box import Box
from .._numerics.budget import OutOfBudget
from .._numerics.density import LOG_2PI, Batched, Estimate, Unreliable, rows
from .._numerics.information.expectation import (
    MAX_SHARE,
    Surrogate,
    Tilted,
    correction,
    tilted_by_weights,
    tilted_mean,
)
from .._numerics.information.expected import ExpectedInformation, Information
from .._numerics.normal import log_box_mass
from .._numerics.sampling.chains import resample
from .._pymc.counts import observation_count
from .._pymc.distribution import check_settings
from .._pymc.fisher import (
    CURE,
    NoCalibration,
    Roles,
    information_terms,
    refuse_variance_component,
    roles_in,
)
from .._pymc.graph import ModelGraph
from .._pymc.target import declared_scale
from .._pymc.widths import spread
from .evidence import Evidence
from .problem import Problem
from .sampling import is_small
from .verdict import Widths

# Array elements for the information: at first, and at most.
FIRST_WORK, MAX_WORK = 3e8, 4e9
# A residual that varies more could not be averaged to the default error within that work.
MAX_RESIDUAL = 0.2
UNSTABLE = f"the calibration varies too much to have a stable mean. {CURE}"


@dataclass(frozen=True)
class Calibration:
    log_mean_inverse: Estimate  # log E[1 / c]
    log_inverse: Batched  # of points φ
    n: float = np.nan
    declared_tau: float | None = None
    # None where neutral data stand in for the information.
    widths: Callable[[], Widths] | None = None
    # Of each element of θ, by the information at the null.
    standard_errors: np.ndarray | float = np.nan
    # The part of the error that more draws of M0 would lessen.
    draws_mcse: float = np.inf


class Calibrator:
    def __init__(self, evidence: Evidence, settings: Settings, rng: np.random.Generator) -> None:
        self.problem = problem = evidence.problem
        self.evidence, self.settings, self.rng = evidence, settings, rng
        self._z = evidence.pooled_draws(256)
        self._other = {name: x[0] for name, x in problem.space.decode(self._z[-1:]).items()}
        self._scale = declared_scale(
            problem.space.graph, problem.question.parts, problem.space.point
        )
        self._given = self._given_information()
        self._vanishes = False

    def _given_information(self) -> Callable[[np.ndarray], np.ndarray] | None:
        given, problem = self.settings.information, self.problem
        if given is None:
            return None
        space, size = problem.space, problem.size
        program = space.program([space.graph.cut(given)])
        shape = np.shape(program.examples[0])
        if shape not in ((), (1,), (size,), (size, size)):
            raise Refused(
                f"information has shape {shape}, but {size} elements are tested. Pass a number, "
                f"{size} of them, or a {size} × {size} matrix."
            )
        check_settings(program.examples[0], None, len(shape) == 2)

        def matrices(phi: np.ndarray) -> np.ndarray:
            values = program(problem.at_null(phi))[0]
            return values if len(shape) == 2 else values.reshape(len(phi), 1, -1) * np.eye(size)

        return matrices

    @cached_property
    def roles(self) -> Roles:
        return roles_in(self.problem.prior, self._other)

    @cached_property
    def _engine(self) -> ExpectedInformation:
        problem, ratio = self.problem, self.evidence.main
        phi = ratio.null_draws(9, self.rng)
        phi = phi[[problem.null_density.log(phi).argmax()]]
        engine = ExpectedInformation(
            information_terms(problem.prior, self.roles, problem.at_null(phi)[0]),
            problem.null,
            problem.space.support,
            ratio.null_metric,
            self._z[:, : problem.size].std(axis=0),
        )
        if not engine.start(phi, self.rng):
            raise NoCalibration(
                "simulated data do not follow the likelihood: its random= function is another "
                f"distribution's, or its support moves with the parameter. {CURE}"
            )
        return engine

    @property
    def _too_few_rows(self) -> bool:
        """Then nothing is wrong with the design, and the nuisance priors carry the information."""
        space = self.problem.space
        graph, fitted = space.graph, space.tested + self.roles.profiled.sum()
        count = sum(observation_count(graph, n, space.point) for n in graph.observed.values())
        rows = sum(x.size for x in graph.observations().values())
        return min(count, rows) < fitted and not self.roles.effects

    def check_identified(self) -> None:
        """Refuse a parameter on which the data say nothing, wherever in its posterior it is."""
        size = self.problem.size
        if self.evidence.main.truncated and not self.problem.space.truncated:
            return  # the data may speak through the edge of their support, which has no curvature
        try:
            self._vanishes = self._engine.vanishes(
                self.evidence.main.null_draws(3, self.rng), self.rng
            )
            if self._vanishes and self._too_few_rows:
                self._vanishes = False
            typical = self._z[np.argsort(self._z[:, 0])[[40, 215]]]
            everywhere = self._vanishes and all(
                self._engine.about(z[:size]).vanishes(z[None, size:], self.rng) for z in typical
            )
        except NoCalibration:
            return
        # A curvature is local. A likelihood may be level at all these points, and step between.
        if everywhere and not self._likelihood_moves():
            raise Refused(
                f"The data cannot identify {self.problem.question.label}: other parameters can "
                "undo any change in it, or it has no effect. Drop the constant or duplicated "
                "predictor, or test a contrast."
            )

    def _likelihood_moves(self) -> bool:
        """Whether θ alone changes the likelihood, where it has no slope."""
        likelihood, size = self.problem.space.density(self.roles.data), self.problem.size
        here, slopes = likelihood.with_gradient(self._z)
        level = np.abs(slopes[:, :size]).max(axis=1) * self._z[:, :size].std() < 1e-6
        there = likelihood.log(self.problem.at_null(self._z[:, size:]))
        return bool(np.any(level & (np.abs(here - there) > 1e-6)))

    @cached_property
    def _log_prior(self) -> Batched:
        return self._log_prior_of(self.problem)

    def _log_prior_of(self, problem: Problem) -> Batched:
        """The actual prior's log odds of M0 to M1 at points φ. A point's are its height."""
        inner, outer = problem.regions
        null = problem.log_mass(inner, self.rng)[0] if inner else problem.own
        if outer is None:
            return lambda phi: null.log(problem.at_null(phi))
        full = problem.log_mass(outer, self.rng)[0]
        return lambda phi: null.log(problem.at_null(phi)) - full.log(problem.at_null(phi))

    def _log_height(self, log_det: np.ndarray) -> np.ndarray:
        standard = self._scale.log_height if self._scale else -self.problem.size / 2 * LOG_2PI
        return log_det / 2 + standard

    def log_reference(self, unit: np.ndarray, log_det: np.ndarray) -> np.ndarray:
        """The same for the unit-information prior."""
        problem, (inner, outer) = self.problem, self.problem.regions
        support, null = problem.space.support, problem.null
        # The prior is cut only by sides that M0 touches, be they M1's or the support's.
        box = outer.box.within(support) if outer and not inner else support
        edges = inner.box if inner else Box(null, null)
        cone = Box(
            np.where(box.lower >= edges.lower, box.lower, -np.inf),
            np.where(box.upper <= edges.upper, box.upper, np.inf),
        )
        if not (inner or cone.bounded):
            return self._log_height(log_det)

        def of(information: np.ndarray, log_height: float) -> float:
            if not np.isfinite(information).all():
                return np.nan
            if not (inner and outer):
                return log_height - log_box_mass(cone, null, information)
            inside, outside = (
                problem.normal_log_mass(r, information, cone) for r in (inner, outer)
            )
            return inside - outside

        return np.array(list(map(of, unit, self._log_height(log_det))))

    def _information(self, phi: np.ndarray) -> Information:
        if self._given:
            unit = self._given(phi)
            return Information(
                unit, np.linalg.slogdet(unit)[1], np.nan * unit, np.full(len(phi), np.nan)
            )
        found, n = self._engine.at(phi, self.rng), self.settings.n
        if n is None:
            return found
        log_det = found.log_det_total - self.problem.size * np.log(n)
        return found._replace(unit=found.total / n, log_det_unit=log_det)

    def _sample_size(self, phi: np.ndarray, log_det_unit: np.ndarray) -> float:
        """For a unit information that was stated, not derived."""
        try:
            total = self._engine.at(phi, self.rng).log_det_total
        except NoCalibration:
            return np.nan
        return float(np.exp(np.mean(total - log_det_unit) / self.problem.size))

    def _declared(self, with_n: bool) -> Calibration:
        problem, scale = self.problem, self._scale
        assert scale
        log_gamma, log_tau = np.log(self.settings.gamma), scale.log_tau + np.log(problem.stretch)
        n = np.nan
        if with_n:
            phi = self.evidence.main.null_draws(16, self.rng)
            height = problem.own.log(problem.at_null(phi)) + problem.size * log_tau
            n = self._sample_size(phi, 2 * (height - scale.log_height))
        tau, logs = float(np.exp(log_tau)), scale.log_taus + np.log(problem.stretch)
        widths = partial(Widths, logs, np.zeros(len(logs)), np.eye(problem.size))
        if not problem.question.rope:
            # At infinite stretch the prior's height has been held, not lowered.
            log_c = problem.size * (log_tau if np.isfinite(log_tau) else scale.log_tau) - log_gamma
            return Calibration(
                Estimate(-log_c), lambda phi: np.full(len(phi), -log_c), n, tau, widths
            )
        unit = self._log_prior_of(replace(problem, stretch=np.exp(-scale.log_tau)))

        def log_inverse(phi: np.ndarray) -> np.ndarray:
            return log_gamma + self._log_prior(phi) - unit(phi)

        mean = tilted_mean(log_inverse, None, *self.evidence.main.null_sample()).estimate
        return Calibration(mean, log_inverse, n, tau, widths)

    def _widths(self, phi: np.ndarray, found: Information, tilt: float) -> Widths:
        """`tilt` is how far the log of the mean of 1 / c is above the mean of the logs at `phi`."""
        problem, size = self.problem, self.problem.size
        log_det = found.log_det_unit.mean() - 2 * tilt
        shape = (found.unit * np.exp(-found.log_det_unit / size)[:, None, None]).mean(axis=0)
        unit = shape * np.exp((log_det - np.linalg.slogdet(shape)[1]) / size)
        log_tau = np.inf
        if not problem.prior.improper:
            log_tau = self._log_height(log_det) - problem.own.log(problem.at_null(phi)).mean()
            # On a boundary, the unit-information prior has only one side.
            log_tau += problem.on_boundary.sum() * np.log(2)
        return Widths.of(spread(problem.prior, phi, self._z), unit, log_tau)

    def _check_height(self, phi: np.ndarray) -> None:
        """A hyperprior that lets θ's scale reach zero can make the mean height infinite."""
        problem = self.problem
        if not np.isfinite(self._log_prior(phi)).any():
            raise NoCalibration("the prior's height at the null is zero or infinite.")
        if problem.question.rope:
            return
        slopes = problem.own.with_gradient(problem.at_null(phi[:1]))[1][0, problem.size :]
        for i in np.flatnonzero(np.nan_to_num(slopes))[:20]:
            probes = np.repeat(phi[None, :8], 3, axis=0)
            probes[..., i] += np.sign(slopes[i]) * np.array([0, 15, 25])[:, None]
            points = rows(probes)
            logs = problem.null_density.log(points) + self._log_prior(points)
            here, far, farther = np.median(logs.reshape(3, -1), axis=1)
            if far > here - 6 and farther > far - 0.5:
                raise NoCalibration(
                    "the prior's height at the null is infinite, like a horseshoe's."
                )

    def _tilted_anew(self, log_inverse: Batched, mcse: float) -> Tilted:
        """Where 1 / c is large only in the tail of M0's posterior, its draws will not do."""
        problem, ratio = self.problem, self.evidence.main
        starts, prior = (
            ratio.null_draws(256, self.rng),
            problem.space.prior_draws[:, problem.size :],
        )
        try:
            return tilted_by_weights(log_inverse, ratio.null, starts, prior, mcse, self.rng)
        except OutOfBudget:
            raise
        except Unreliable:
            raise NoCalibration(UNSTABLE) from None

    def calibrate(self, mcse: float, brief: bool = False) -> Calibration:
        """`brief` skips what only the display needs."""
        problem, settings, ratio = self.problem, self.settings, self.evidence.main
        if self._scale and self._given is None and settings.n is None:
            return self._declared(not brief)
        cost = 1
        if self._given is None:
            refuse_variance_component(problem.prior, self._other)
            cost = self._engine.cost
            if self._vanishes:
                raise NoCalibration("the data carry no first-order information at the null.")
        # Points at which to find the information: so many array elements' worth, within limits.
        first, most = (
            int(np.clip(work / cost, 12, top)) for work, top in ((FIRST_WORK, 36), (MAX_WORK, 2000))
        )
        design = ratio.null_draws(min(16, first) if brief else first, self.rng)
        self._check_height(design)
        found = self._information(design)
        values = self.log_reference(found.unit, found.log_det_unit)
        if (usable := np.isfinite(values)).mean() < 0.9:
            raise NoCalibration(
                f"the first-order information at the null is zero or infinite. {CURE}"
            )
        surrogate = Surrogate.fit(
            design[usable], values[usable], max(problem.null_density.leading, 12)
        )
        log_gamma = np.log(settings.gamma)

        def log_inverse(phi: np.ndarray) -> np.ndarray:
            return log_gamma + self._log_prior(phi) - surrogate(phi)

        def residual(phi: np.ndarray) -> np.ndarray:
            exact = self._information(phi)
            return surrogate(phi) - self.log_reference(exact.unit, exact.log_det_unit)

        smooth = None if ratio.truncated else problem.null_density
        tilted = tilted_mean(log_inverse, smooth, *ratio.null_sample(), mcse / 8)
        draws_mcse = tilted.estimate.mcse
        if is_small(problem.joint, problem.space.size) and not tilted.even:
            tilted, draws_mcse = self._tilted_anew(log_inverse, mcse / 2), 0.0
            # The surrogate was fitted where M0's draws are, and the mean may lie far from them.
            further = tilted.points[resample(tilted.log_weights, first, self.rng)]
            gaps = residual(further)
            if (known := np.isfinite(gaps)).any() and gaps[known].std() > MAX_RESIDUAL:
                points = np.vstack([design[usable], further[known]])
                logs = np.r_[values[usable], (surrogate(further) - gaps)[known]]
                surrogate = Surrogate.fit(points, logs, len(surrogate.centre))
                tilted = self._tilted_anew(log_inverse, mcse / 2)
        mean = tilted.estimate
        if not tilted.even or np.abs(surrogate(design) - values)[usable].max() > 1e-4:
            # Over a wide posterior the residual is skewed, and a few points understate its error.
            fewest = min(24, first) if tilted.even else int(np.clip(FIRST_WORK / cost, first, most))
            mean = mean.plus(correction(residual, tilted, (fewest, most), mcse, self.rng))
        if tilted.largest_share > MAX_SHARE or not np.isfinite(mean.value):
            raise NoCalibration(UNSTABLE)
        n = np.exp(np.mean((found.log_det_total - found.log_det_unit)[usable]) / problem.size)
        if self._given and not brief:
            n = self._sample_size(design[:16], found.log_det_unit[:16])
        tilt = mean.value - (log_gamma + self._log_prior(design) - values)[usable].mean()
        found = Information(*(part[usable] for part in found))
        widths = partial(self._widths, design[usable], found, tilt)
        variances = np.diagonal(np.linalg.inv(found.total), axis1=1, axis2=2)
        errors = np.sqrt(np.median(variances, axis=0))
        return Calibration(mean, log_inverse, float(n), None, widths, errors, draws_mcse)


def neutral_arrays(graph: ModelGraph, neutral_data: Any) -> dict[str, Any]:
    """Neutral data by name. An array alone stands for the one observed variable."""
    valid = [*graph.observed, *(v.name for v in graph.model.data_vars)]
    if not hasattr(neutral_data, "keys") or hasattr(neutral_data, "dtype"):
        if len(graph.observed) != 1:
            raise Refused(f"neutral_data must map names to values. Choose from {valid}.")
        neutral_data = {valid[0]: neutral_data}
    if unknown := [name for name in dict(neutral_data) if name not in valid]:
        raise Refused(f"neutral_data names {unknown}. Choose from {valid}.")
    return dict(neutral_data)
