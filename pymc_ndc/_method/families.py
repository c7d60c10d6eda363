"""The two kinds of batch: tests of subsets of θ in one fit, and one test on many data sets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .._numerics.density import FEW, ZERO, Estimate, thinned
from .._numerics.importance.proposals import Proposals
from .._numerics.slices.normals import Slices
from .._numerics.slices.search import has_other_mass
from .._numerics.slices.weights import Independent, Sampler, Source, Trace
from .batch import SPARE_WORK, Batch, Care, Family, Left, Nulls, Tested, Wholes
from .outcome import Options
from .problem import Problem
from .sampling import Draws
from .unbounded import is_unbounded

# The proposals and the information are dense matrices, whose cost grows as the cube of this.
MAX_COORDINATES = 256
# With more free coordinates, a trace gives evener weights than a normal, if few are held.
FEW_FREE, FEW_HELD = 24, 1 / 8
# A null within this squared distance of M1's posterior has e⁻⁶ of its height or more. Another mode
# of M0's that mattered would then be one of M1's above e⁻¹², which its own search would have found.
NEAR = 12
# M1's integral has this share of a test's error, in quadrature with the null's.
WHOLE_SHARE = 0.33

Answers = Sequence[Tested | Left]


def _whole_slices(family: Family, settings: np.ndarray) -> Slices:
    bases = np.c_[np.zeros((len(settings), family.size)), settings]
    return Slices(family.joint, bases, np.tile(np.arange(family.size), (len(settings), 1)))


def _log_whole(
    family: Family, trace: Trace, goal: float, rng: np.random.Generator
) -> Estimate | None:
    slices = _whole_slices(family, trace.rest[None])
    sampler = Sampler.fit(slices, trace.normals(slices), Independent(), goal, rng)
    [[log]], [[error]], *_ = sampler.integrals(goal, SPARE_WORK, rng)
    return Estimate(log, error) if np.isfinite(error) else trace.log_integral(rng)


@dataclass(frozen=True)
class Subsets:
    """Tests of any subsets of θ, from complete `draws` of the posterior of `problem`."""

    batch: Batch
    problem: Problem
    trace: Trace
    # M1's log integral, which a normal's draws need and the trace's do not. Its error is common to
    # all tests.
    log_whole: Estimate | None
    _unbounded: dict[int, bool] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        family: Family,
        problem: Problem,
        draws: Draws,
        options: Options,
        mcse: float,
        rng: np.random.Generator,
    ) -> "Subsets":
        every = np.ones(len(family.null))
        trace = Trace.of(family.joint, draws.points, every)
        batch = Batch.of(family, options, np.r_[trace.centre, every], trace.precision, rng)
        trace = replace(trace, slope=batch.slope[: family.size])
        return cls(batch, problem, trace, _log_whole(family, trace, WHOLE_SHARE * mcse, rng))

    def _is_unbounded(self, elements: np.ndarray) -> bool:
        z = thinned(self.trace.chains, 2 * FEW)
        for i in set(elements.tolist()) - self._unbounded.keys():
            self._unbounded[i] = is_unbounded(self.problem, z, np.array([i]))
        return any(self._unbounded[i] for i in elements)

    def _from(self, source: Source, nulls: Nulls, care: Care, rng: np.random.Generator) -> Answers:
        trace, family = self.trace, self.batch.family
        offsets, roots = (family.null - trace.centre[: len(family.null)]), trace.root[nulls.dropped]
        far = np.zeros(len(roots), bool)
        if care.checked:
            offsets = offsets[nulls.dropped][..., None]
            far = (offsets.mT @ np.linalg.solve(roots @ roots.mT, offsets)).ravel() > NEAR

        def log_whole(i: int) -> Estimate | None:
            return ZERO if source is trace else self.log_whole

        return self.batch.tested(nulls, source, log_whole, far, self._is_unbounded, care, rng)

    def __call__(self, dropped: np.ndarray, care: Care, rng: np.random.Generator) -> Answers:
        """`dropped` has a row of booleans for each test, and each tests at least one element."""
        answers: list[Tested | Left] = [Left.WEIGHTS] * len(dropped)
        wholes, sizes = Wholes(self.trace.centre[None], self.trace.precision[None]), dropped.sum(1)
        for size in np.unique(sizes):
            which, free = np.flatnonzero(sizes == size), self.batch.family.size - size
            sources: list[Source] = [Independent(), self.trace] if self.log_whole else [self.trace]
            precise = self.log_whole and self.log_whole.mcse <= WHOLE_SHARE * care.mcse
            for source in sources[
                :: 1 if precise and free <= max(FEW_FREE, size / FEW_HELD) else -1
            ]:
                if len(which := np.array([i for i in which if answers[i] is Left.WEIGHTS], int)):
                    columns = dropped[which].nonzero()[1].reshape(len(which), size)
                    found = self._from(source, Nulls(columns, dropped[which], wholes), care, rng)
                    for i, answer in zip(which, found):
                        answers[i] = answer
        return answers


def on_data_sets(
    family: Family,
    count: int,
    like: Proposals,
    options: Options,
    care: Care,
    rng: np.random.Generator,
) -> tuple[Answers, Proposals]:
    """The test of all of θ on each data set, and each M1. `like` is one's, from which all start."""
    answers: list[Tested | Left] = [Left.WEIGHTS] * count
    settings, goal = np.arange(count)[:, None], WHOLE_SHARE * care.mcse
    slices, start = _whole_slices(family, settings), like.take(np.zeros(count, int))
    sampler = Sampler.fit(slices, start, Independent(), goal, rng)
    [logs], [errors], *_ = sampler.integrals(goal, care.spare, rng)
    good = np.isfinite(errors)
    for some in sampler.pieces(np.flatnonzero(good), 1024):
        at = slices.take(some), sampler.normals.take(some)
        for i in some[has_other_mass(*at, family.prior_draws, len(family.null), rng)]:
            answers[i], good[i] = Left.MASS, False
    if not len(which := np.flatnonzero(good)):
        return answers, sampler.normals
    centres, roots = sampler.normals.take(which)
    inverses = np.linalg.inv(roots)
    wholes = Wholes(centres, inverses.mT @ inverses)
    batch = Batch.of(family, options, np.r_[centres[0], which[0]], wholes.precision[0], rng)
    nulls = Nulls(np.tile(np.arange(len(family.null)), (len(which), 1)), settings[which], wholes)

    def log_whole(i: int) -> Estimate:
        return Estimate(logs[which[i]], errors[which[i]])

    found = batch.tested(nulls, Independent(), log_whole, good[which], lambda _: True, care, rng)
    for i, answer in zip(which, found):
        answers[i] = answer
    return answers, sampler.normals
