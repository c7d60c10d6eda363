"""The two kinds of batch: tests of subsets of θ in one fit, and one test on many data sets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .._numerics.density import FEW, ZERO, Estimate, thinned
from .._numerics.importance.proposals import Proposals
from .._numerics.slices.normals import Slices
from .._numerics.slices.search import has_other_mass
from .._numerics.slices.sides import on_side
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
    ) -> Subsets:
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


def _sampled(good: np.ndarray, stride: int) -> np.ndarray:
    """Every so many, with both ends. If any has failed they are not alike, so all the others."""
    chosen = np.arange(len(good))[::-1] % stride == 0
    chosen[0] = True
    return chosen if good.all() else good.copy()


def on_data_sets(
    family: Family,
    count: int,
    like: Proposals,
    options: Options,
    care: Care,
    rng: np.random.Generator,
    side: int = 0,
    stride: int = 1,
) -> tuple[Answers, Sampler]:
    """The test of all of θ on each data set, and a sampler of each unconstrained posterior.

    `like` is one such posterior, from which all start. With a `side` of ±1, M1 is that side of a
    lone θ's null, which must hold half of its prior. Of posteriors that are much alike, only one in
    `stride` is searched for other modes, unless one of those has any.
    """
    answers: list[Tested | Left] = [Left.WEIGHTS] * count
    settings, goal = np.arange(count)[:, None], WHOLE_SHARE * care.mcse
    slices, start = _whole_slices(family, settings), like.take(np.zeros(count, int))
    sampler = Sampler.fit(slices, start, Independent(), goal, rng)
    [logs], [errors], *_ = sampler.integrals(goal, care.spare, rng)
    good = np.isfinite(errors)

    def search(chosen: np.ndarray) -> None:
        for some in sampler.pieces(np.flatnonzero(chosen), 1024):
            at = slices.take(some), sampler.normals.take(some)
            for i in some[has_other_mass(*at, family.prior_draws, len(family.null), rng)]:
                answers[i], good[i] = Left.MASS, False

    search(searched := _sampled(good, stride))
    search(_sampled(good, stride) & ~searched)
    searched = _sampled(good, stride)
    if side:
        half = on_side(replace(sampler, settled=good), family.null[0], side)
        [logs], [errors], *_ = half.integrals(goal, care.spare, rng)
        logs, good = logs + np.log(2), np.isfinite(errors)
    if not len(which := np.flatnonzero(good)):
        return answers, sampler
    centres, roots = sampler.normals.take(which)
    inverses = np.linalg.inv(roots)
    wholes = Wholes(centres, inverses.mT @ inverses)
    batch = Batch.of(family, options, np.r_[centres[0], which[0]], wholes.precision[0], rng)
    nulls = Nulls(np.tile(np.arange(len(family.null)), (len(which), 1)), settings[which], wholes)

    def log_whole(i: int) -> Estimate:
        return Estimate(logs[which[i]], errors[which[i]])

    def tested(far: np.ndarray) -> Answers:
        return batch.tested(nulls, Independent(), log_whole, far[which], lambda _: True, care, rng)

    found = tested(searched if good[searched].all() else good)
    if not searched[which].all() and any(x is Left.MASS or x is Left.WEIGHTS for x in found):
        found = tested(good)
    for i, answer in zip(which, found):
        answers[i] = answer
    return answers, sampler
