"""Many tests of point nulls in one batch: of some elements of θ each, or on a data set each.

Every test is a slice of one density. This is the cheap way, so it answers only where all of its
checks pass, and says which tests are left for the full estimator.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import NamedTuple

import numpy as np

from .._numerics.density import LOG_2PI, UNDEFINED, Batched, Density, Estimate, product, rows
from .._numerics.importance.proposals import Proposals
from .._numerics.information.curvature import Terms
from .._numerics.information.expected import Information
from .._numerics.ratio.bridged import DEFAULT_MCSE
from .._numerics.slices.information import Matrices
from .._numerics.slices.normals import Slices, given_held
from .._numerics.slices.search import has_other_mass
from .._numerics.slices.weights import AIM, ROUGH, Integrals, Sampler, Source
from .averaging import MAX_RESIDUAL, MAX_WORK
from .judging import PLAIN_SPREAD, PLAIN_WIDTH
from .outcome import MIN_MCSE, Options
from .prior import Spread
from .stages import BAYES_FACTOR_SHARE
from .verdict import UNIT_TOLERANCE, Logs, Verdict, Widths, decide

# A factor whose log has a larger standard deviation moves a posterior, and gets its own proposal.
MAX_TILT = 0.5
# With a larger one for each element of θ, 1 / c may have its mean far out in a tail.
MAX_SLOPE = 0.3
# Points for the information of one test, at first: at least, and if they are cheap.
MIN_POINTS, FIRST_POINTS = 2, 8
# The tests together must give a residual's variance so many degrees of freedom. Each test's own is
# shrunk towards that, as if it had half as many more.
MIN_DEGREES = 8
# The calibration's share of the error, in quadrature with the integrals'.
CALIBRATION_SHARE = 0.5
# Array elements for errors below the goal, about a fifth of a second. At least and at most so many
# tests share them: any others get as much as those.
SPARE_WORK, SHARING = 1e8, (4, 25)
# Array elements of the information that are evaluated at one time. A tenth or so are in memory.
MAX_ELEMENTS = 30_000_000


@dataclass(frozen=True)
class Family:
    """Tests that share their code. A point is (θ, φ), and then the *settings* of one test.

    Those mark the elements of θ that it tests, or give the number of its data set. θ has no bounds.
    """

    null: np.ndarray
    size: int  # of (θ, φ)
    joint: Density
    height: Density  # the prior of the tested elements
    has_parents: bool  # whether that depends on other coordinates
    flat: np.ndarray  # the elements of θ whose prior is improper
    spread: Spread  # of the prior of all of θ
    terms: Terms | None  # None if there is no automatic information
    counts: Callable[[np.ndarray], np.ndarray]  # from rows of settings, the terms' observations
    prior_draws: np.ndarray
    # Functions of a point, whose means under M0 are wanted.
    values: Batched | None = None
    log_taus: np.ndarray | None = None  # of each element of θ, if its prior declares them


class Wholes(NamedTuple):
    """The posterior of each test's M1, as a normal."""

    centre: np.ndarray
    precision: np.ndarray

    def take(self, which: np.ndarray) -> Wholes:
        return self if len(self.centre) == 1 else Wholes(self.centre[which], self.precision[which])


class Tested(NamedTuple):
    """One test's answer."""

    log_bf01: Estimate
    log_ndc01: Estimate
    verdict: Verdict
    tau: float
    n: float
    improper: bool
    means: np.ndarray
    draws: np.ndarray  # of M0, as points with their settings

    @property
    def mcse(self) -> float:
        return max(self.log_bf01.mcse, self.log_ndc01.mcse, MIN_MCSE)


class Left(Enum):
    """Why a test is left for the full estimator."""

    WEIGHTS = "its weights are uneven, or their error is too large"
    MASS = "a posterior may have other modes"
    INFORMATION = "its information fails a check"
    VERDICT = "the data may not bound it, or its verdict has nothing to rest on"


class Care(NamedTuple):
    """The error to reach. A test that is not `checked` follows others that identified θ."""

    mcse: float
    spare: float  # array elements that one test may spend on doing better
    checked: bool = True
    calibrated: bool = True
    draws: int = 0  # to keep, of each M0

    @classmethod
    def of(cls, mcse: float | None, tests: int) -> Care:
        """For so many precise tests."""
        return cls(mcse or DEFAULT_MCSE, SPARE_WORK / np.clip(tests, *SHARING))


class Nulls(NamedTuple):
    """Tests of equally many elements of θ."""

    dropped: np.ndarray  # the columns of θ
    settings: np.ndarray
    wholes: Wholes

    def take(self, which: np.ndarray) -> Nulls:
        return Nulls(self.dropped[which], self.settings[which], self.wholes.take(which))


def _linear(slope: np.ndarray, centre: np.ndarray) -> Density:
    def log(z: np.ndarray) -> np.ndarray:
        return np.asarray(z @ slope - centre @ slope)

    return Density(log, lambda z: (log(z), np.broadcast_to(slope, z.shape)), 0, len(slope))


@dataclass(frozen=True)
class Batch:
    """A family, with what has been found once for all its tests."""

    family: Family
    options: Options
    matrices: Matrices | None
    # Of the log standard error of an element of θ, from `centre`. It is 1 / c's surrogate.
    slope: np.ndarray
    centre: np.ndarray

    @classmethod
    def of(
        cls,
        family: Family,
        options: Options,
        point: np.ndarray,
        precision: np.ndarray,
        rng: np.random.Generator,
    ) -> Batch:
        """`point` is the centre of one M1's posterior, with settings that test all of θ."""
        terms, tested = family.terms, len(family.null)
        matrices = Matrices.of(terms, tested, point, precision, rng) if terms else None
        slope = matrices.slope(point, precision, tested, rng) if matrices else 0 * point
        return cls(family, options, matrices, slope, point)

    def _matrices(self, size: int, care: Care) -> Matrices | None:
        return self.matrices.precise(size) if self.matrices and care.mcse < ROUGH else self.matrices

    def _slices(self, nulls: Nulls) -> Slices:
        family, (count, size) = self.family, nulls.dropped.shape
        bases = np.c_[np.zeros((count, family.size)), nulls.settings]
        bases[:, : len(family.null)] = family.null
        free = np.ones((count, family.size), bool)
        np.put_along_axis(free, nulls.dropped, False, axis=1)
        return Slices(family.joint, bases, free.nonzero()[1].reshape(count, family.size - size))

    def _residuals(
        self,
        nulls: Nulls,
        sampler: Sampler,
        factor: Batched | None,
        which: np.ndarray,
        count: int,
        care: Care,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, Information]:
        """By test and point: the log of 1 / (the reference prior's height), less its surrogate."""
        size, n = nulls.dropped.shape[1], self.options.n
        matrices = self._matrices(size, care)
        assert matrices
        found, logs = [], []
        pieces = 1 + len(which) * count * matrices.cost(size) // MAX_ELEMENTS
        for some in np.array_split(which, min(len(which), pieces)):
            z, own = rows(sampler.draws(some, count, factor, rng)), nulls.take(some)
            axes = matrices.axes(own.wholes.precision)
            axes = np.broadcast_to(axes, (len(some), *axes.shape[1:]))
            counts = self.family.counts(own.settings)
            axes, dropped, counts = (x.repeat(count, 0) for x in (axes, own.dropped, counts))
            found.append(matrices.at(z, axes, dropped, counts, not care.checked, rng))
            logs.append(size * (LOG_2PI / 2 - (z - self.centre) @ self.slope))
        each = (np.concatenate(x) for x in zip(*found))
        at = Information(*(x.reshape(len(which), count, *x.shape[1:]) for x in each))
        if n:
            at = at._replace(unit=at.total / n, log_det_unit=at.log_det_total - size * np.log(n))
        return np.concatenate(logs).reshape(len(which), count) - at.log_det_unit / 2, at

    def _corrections(
        self,
        nulls: Nulls,
        sampler: Sampler,
        factor: Batched | None,
        which: np.ndarray,
        care: Care,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, Information]:
        """The log mean of each test's residual, its error, and the information at a few points."""
        matrices = self._matrices(size := nulls.dropped.shape[1], care)
        assert matrices
        cost, goal = matrices.cost(size), CALIBRATION_SHARE * care.mcse
        count = int(np.clip(care.spare / cost, MIN_POINTS, FIRST_POINTS))
        count = max(count, 1 + -(-MIN_DEGREES // len(which)))
        logs, first = self._residuals(nulls, sampler, factor, which, count, care, rng)
        means, variances = logs.mean(axis=1), logs.var(axis=1, ddof=1)
        if (usable := variances < MAX_RESIDUAL**2).any():
            pooled = MIN_DEGREES / 2 * variances[usable].mean()
            variances = ((count - 1) * variances + pooled) / (count - 1 + MIN_DEGREES / 2)
        counts = np.full(len(which), count)
        while count * cost < MAX_WORK:
            aim = goal if 3 * count * cost > care.spare else AIM * care.mcse
            short = (variances > counts * aim**2) & (variances < MAX_RESIDUAL**2)
            if not len(due := np.flatnonzero(short)):
                break
            count = counts[due] = 3 * count
            logs = self._residuals(nulls, sampler, factor, which[due], count, care, rng)[0]
            means[due], variances[due] = logs.mean(axis=1), logs.var(axis=1, ddof=1)
        errors = np.sqrt(variances / counts)
        usable = (variances < MAX_RESIDUAL**2) & (errors <= goal)
        return means + variances / 2, np.where(usable, errors, np.inf), first

    def _widths(self, dropped: np.ndarray, unit: np.ndarray, log_tau: float) -> Widths:
        root, offset = spread = self.family.spread
        if len(dropped) < len(offset):
            assert root is not None
            own = np.linalg.cholesky(root[dropped] @ root[dropped].T)
            spread = Spread(own, np.linalg.solve(own, root[dropped] @ offset))
        return Widths.of(spread, unit, log_tau)

    def _verdict(
        self, logs: Logs, widths: Widths, plain: np.ndarray, unbounded: Callable[[], bool]
    ) -> Verdict | None:
        if self.options.basis != "auto":
            basis = self.options.basis
            return Verdict(basis, logs.ndc01 if basis == "ndc" else logs.bf01)
        if widths.logs.max() > UNIT_TOLERANCE and not plain.all() and unbounded():
            return None
        return decide(widths, logs, lambda matrix: np.linalg.slogdet(matrix)[1] / 2, lambda: None)

    def _as_declared(
        self,
        bf01: Estimate,
        log_taus: np.ndarray,
        unbounded: Callable[[], bool],
        of_null: tuple[np.ndarray, np.ndarray],
    ) -> Tested | Left:
        ndc01, size = (
            bf01.plus(Estimate(np.log(self.options.gamma) - log_taus.sum())),
            len(log_taus),
        )
        widths = Widths(log_taus, np.zeros(size), np.eye(size))
        if not (judged := self._verdict(Logs(bf01, ndc01), widths, np.zeros(1, bool), unbounded)):
            return Left.VERDICT
        return Tested(bf01, ndc01, judged, float(np.exp(log_taus.mean())), np.nan, False, *of_null)

    def _integrals(
        self,
        slices: Slices,
        start: Proposals,
        tilt: Density | None,
        source: Source,
        care: Care,
        rng: np.random.Generator,
    ) -> tuple[Integrals, Sampler, Sampler, Batched | None]:
        """Of M0's posterior, and of that times `tilt`. Also the samplers of the two.

        The last is what the second sampler's density has still to be multiplied by.
        """
        family, goal = self.family, BAYES_FACTOR_SHARE * care.mcse
        null = product(family.joint, family.height, -1) if family.has_parents else family.joint
        own = Sampler.fit(slices._replace(density=null), start, source, goal, rng)
        of_own = partial(
            own.integrals, goal, care.spare, rng, function=family.values, draws=care.draws
        )
        if not tilt:
            return of_own(), own, own, None
        factor = product(tilt, family.height) if family.has_parents else tilt
        z = slices.whole(own.normals.centre[:, None])[:, 0]
        slopes = slices.own(factor.with_gradient(z)[1][:, None]) @ own.normals.root
        if not np.any(np.linalg.norm(slopes[own.settled], axis=(1, 2)) > MAX_TILT):
            return of_own((None, factor.log)), own, own, factor.log
        moved = own.normals._replace(centre=own.normals.colour(slopes)[:, 0])
        tilted = Sampler.fit(
            slices._replace(density=product(family.joint, tilt)), moved, source, goal, rng
        )
        first, second = of_own(), tilted.integrals(goal, care.spare, rng)
        logs, errors = (np.vstack(pair) for pair in zip(first[:2], second[:2]))
        return first._replace(logs=logs, errors=errors), own, tilted, None

    def tested(
        self,
        nulls: Nulls,
        source: Source,
        log_wholes: Callable[[int], Estimate | None],
        far: np.ndarray,
        unbounded: Callable[[np.ndarray], bool],
        care: Care,
        rng: np.random.Generator,
    ) -> Sequence[Tested | Left]:
        """The answers, from points of `source`.

        `log_wholes` gives a test's M1's log integral on that source's scale, if it can be found.
        The null posteriors that are `far` from any that was searched for modes are searched.
        `unbounded` says whether the data may fail to bound any of some elements of θ.
        """
        family, (count, size), gamma = self.family, nulls.dropped.shape, self.options.gamma
        # A declared prior needs the information only to show that the data identify θ.
        declared = family.log_taus if care.calibrated else None
        measured = care.calibrated and (declared is None or care.checked)
        if measured and not self._matrices(size, care):
            return [Left.INFORMATION] * count
        slices = self._slices(nulls)
        tilt = _linear(size * self.slope, self.centre) if measured else None
        start = given_held(*nulls.wholes, slices)
        found, own, tilted, factor = self._integrals(slices, start, tilt, source, care, rng)
        answers: list[Tested | Left] = [Left.WEIGHTS] * count
        good = np.isfinite(found.errors).all(axis=0)
        for some in own.pieces(np.flatnonzero(good & far), 1024):
            at = own.slices.take(some), own.normals.take(some)
            for i in some[has_other_mass(*at, family.prior_draws, len(family.null), rng)]:
                answers[i], good[i] = Left.MASS, False
        if not len(which := np.flatnonzero(good)):
            return answers
        heights = np.zeros(count) if family.has_parents else family.height.log(slices.bases)
        improper = family.flat[nulls.dropped].any(axis=1)
        if tilt:
            shifts, errors, at_null = self._corrections(nulls, tilted, factor, which, care, rng)
            slopes = slices.own(self.slope[None]) @ own.normals.root
            errors[np.linalg.norm(slopes[which], axis=(1, 2)) > MAX_SLOPE] = np.inf
            ns = np.exp(np.mean(at_null.log_det_total - at_null.log_det_unit, axis=1) / size)
            units, totals = at_null.unit.mean(axis=1), at_null.total.mean(axis=1)
            variances = np.linalg.diagonal(np.linalg.inv(nulls.wholes.precision))
            excess = np.take_along_axis(variances, nulls.dropped, axis=1)[which]
            excess /= np.linalg.diagonal(np.linalg.inv(totals))
        for j, i in enumerate(which.tolist()):
            if not (whole := log_wholes(i)):
                continue
            bf01 = Estimate(found.logs[0, i] - heights[i], found.errors[0, i]).plus(whole, -1)
            of_null = found.means[i], found.draws[i]
            if improper[i] and (not tilt or self.options.basis == "bayes_factor"):
                answers[i] = Left.VERDICT
            elif declared is not None and not (tilt and np.isinf(errors[j])):
                answers[i] = self._as_declared(
                    bf01, declared[nulls.dropped[i]], partial(unbounded, nulls.dropped[i]), of_null
                )
            elif not tilt:
                verdict = Verdict("bayes_factor", bf01)
                answers[i] = Tested(bf01, UNDEFINED, verdict, np.nan, np.nan, False, *of_null)
            elif np.isinf(errors[j]):
                answers[i] = Left.INFORMATION
            else:
                ndc01 = Estimate(found.logs[1, i], found.errors[1, i]).plus(whole, -1)
                ndc01 = ndc01.plus(Estimate(shifts[j] + np.log(gamma), errors[j]))
                log_tau = np.inf if improper[i] else np.log(gamma) + bf01.value - ndc01.value
                widths = self._widths(nulls.dropped[i], units[j], log_tau)
                sharp = widths.logs.max() + np.log(ns[j]) / 2 > np.log(PLAIN_WIDTH)
                plain = (excess[j] < PLAIN_SPREAD**2) & sharp
                suspect = partial(unbounded, nulls.dropped[i][~plain])
                judged = self._verdict(Logs(bf01, ndc01), widths, plain, suspect)
                numbers = float(np.exp(log_tau / size)), ns[j], improper[i], *of_null
                answers[i] = Tested(bf01, ndc01, judged, *numbers) if judged else Left.VERDICT
        return answers
