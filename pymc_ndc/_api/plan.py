"""How often a study of some size would reach a verdict."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from .._errors import Refused, WrongType
from .._method.batch import Care
from .._method.outcome import AskedBasis, Report
from .._numerics import budget
from .._numerics.density import FEW, Unreliable, spread_out
from .._numerics.ratio.bridged import DEFAULT_MCSE
from .._pymc.by_rows import ByRows
from .._pymc.counts import observation_count
from .._pymc.graph import Point
from .._pymc.space import ParameterSpace
from .._pymc.studies import Simulator, Study, check_exchangeable
from .._pymc.traces import Fit
from .data_sets import PILOTS, TASK_SIZE, Pass, first_pilot
from .parallel import check_executor
from .pipeline import shared
from .question import Side
from .request import Choices, Request
from .results import Row, warn_unreliable
from .row_tests import RowTests, part_of, sizes_in, words_of
from .settings import Potentials, Seed, Settings, check_positive, generator, working
from .truth import Truth
from .user_model import UserModel, user_models

# Every study is first weighed to this error, which a few dozen points reach.
ROUGH_MCSE = 0.2
# One that is then within so many of its errors of a threshold is weighed in earnest. An error from
# so few points may itself be too small, so it is taken to be at least the second number.
NEAR_ERRORS, LEAST_ERROR = 4, 0.03
# If a whole batch of studies has regular posteriors, others are rare: a kind that 1 in 20 had would
# show in it 12 times in 13. Then only one in so many of the rest is searched for other modes.
STRIDE = 10
# A size is refused if more than this share of its studies has no answer.
MAX_UNANSWERED = 0.5
# Chains start this far from the truth, in its unbounded coordinates and relative to their size.
SCATTER = 0.01
SHARES = ["for_alt", "for_null", "undecided"]


def _counts(rows: ByRows, point: Point) -> tuple[int, int, float]:
    """The likelihood's parameters, the numbers in a row, and the observations in a row."""
    graph, nodes = rows.graph, rows.graph.observed.values()
    read = graph.parents(*(node.logp for node in nodes)) & graph.free.keys()
    return (
        sum(np.size(point[name]) for name in read),
        sum(x.size for x in graph.observations().values()) // rows.length,
        sum(observation_count(graph, node, point) for node in nodes) / rows.length,
    )


def _checked_rows(rows: ByRows, points: Sequence[Point], least: int) -> str:
    """Refuse rows that cannot be resampled, or too few of them. The note says what a row holds."""
    parameters, width, each = _counts(rows, points[0])
    if each > width and rows.length * width <= parameters:
        raise Refused(
            f"The model's {rows.length} rows are totals, so n could not be the number of "
            "observations. Write it with a row for each observation, as with pm.Bernoulli."
        )
    # At a typical point group effects are zero, and their scales would not show.
    check_exchangeable(rows, *points[::-1])
    if least * width < parameters:
        raise Refused(
            f"n={least} is too few rows to identify the model's {parameters} parameters. Pass "
            f"sizes from {-(-parameters // width)}."
        )
    return f"A row holds {each:.3g} observations, on average. " * (each != 1)


def _truths(user: UserModel, truth: Truth, count: int, rng: np.random.Generator) -> dict:
    """For each study. The model is not sampled if all that the data depend on is stated."""
    draws = user.fit.draws if truth.open else {k: x[None] for k, x in user.point().items()}
    total = len(next(iter(draws.values())))
    chosen = np.resize(rng.permutation(total), count)
    return truth.among({name: x[chosen] for name, x in draws.items()})


def _start(simulate: Simulator, study: Study, rng: np.random.Generator) -> Fit:
    """With starts about the truths."""
    truths = {name: spread_out(x, FEW) for name, x in simulate.truths.items()}
    space = ParameterSpace(simulate(study), truths)
    z = np.resize(space.encode(truths), (FEW, space.size))
    z += SCATTER * np.where(z, np.abs(z), SCATTER) * rng.normal(size=z.shape)
    return Fit(space.graph, None, space.decode(z), 1)


def _tests(
    simulate: Simulator,
    studies: Sequence[Study],
    request: Request,
    settings: Settings,
    executor: Executor | None,
    rng: np.random.Generator,
) -> RowTests:
    """Of studies of one size, whose chains all start from the first's posterior."""
    start = _start(simulate, studies[0], rng)
    with suppress(Refused, Unreliable):  # Each study will say what is wrong with it.
        start = shared(start, rng)
    others = (_start(simulate, study, rng) for study in studies[1:PILOTS])
    pilot = first_pilot(chain([start], others), request, settings, rng)
    return RowTests(simulate, start, pilot, request, settings, executor)


def _weighed(
    tests: RowTests,
    studies: Sequence[Study],
    threshold: float,
    rng: np.random.Generator,
    report: Report,
) -> list[Row]:
    """Each to an error that shows on which side of the thresholds it is, or else to `mcse`."""
    mcse, every, found = tests.settings.mcse, range(len(studies)), dict[int, Row]()
    rough, fine = max(ROUGH_MCSE, mcse or 0), mcse or DEFAULT_MCSE

    def in_doubt(i: int) -> bool:
        if not (row := found.get(i)):
            return True
        if not row["reliable"]:
            return bool(row["basis"])  # A refusal would only be repeated.
        gap = abs(abs(row["log_evidence01"]) - np.log(threshold))
        return bool(row["mcse"] > fine and gap < NEAR_ERRORS * max(row["mcse"], LEAST_ERROR))

    # Of the work: three batched passes, then two of the full estimator.
    ends = np.array([0, 0.1, 0.5, 0.7, 0.9, 1] if tests.pilot else [0, 0, 0, 0, 0.9, 1])
    reports = (part_of(report, *part) for part in zip(ends, np.diff(ends)))

    def batched(which: Sequence[int], goal: float, stride: int) -> dict[int, Row]:
        how = Pass(Care(goal, 0), stride, estimated=False)
        return tests.batched(studies, [which], how, rng, next(reports))

    found |= batched(every[:TASK_SIZE], rough, 1)
    stride = STRIDE if len(found) == TASK_SIZE else 1
    found |= batched(every[TASK_SIZE:], rough, stride)
    found |= batched(list(filter(in_doubt, every)), fine, stride)
    found |= tests.alone(studies, [i for i in every if i not in found], rough, rng, next(reports))
    found |= tests.alone(studies, list(filter(in_doubt, every)), mcse, rng, next(reports))
    return [found[i] for i in every]


def share_error(shares: np.ndarray, count: int) -> np.ndarray:
    """A share of 0 or 1 is not known exactly, so half a study is added to each side."""
    eased = (shares * count + 0.5) / (count + 1)
    return np.asarray(np.sqrt(eased * (1 - eased) / count))


def _shares(rows: Sequence[Row], size: int, threshold: float, note: str) -> Row:
    logs, count = np.array([row["log_evidence01"] for row in rows]), len(rows)
    reasons = [row["note"] for row in rows if np.isnan(row["log_evidence01"])]
    if any(budget.OVERDUE in reason for reason in reasons):
        return {"note": budget.OVERDUE}  # The studies that were finished are the easy ones.
    if reasons:
        most = max(reasons, key=reasons.count)
        lacking = f"{len(reasons)} of {count} studies of n={size} have no answer"
        if len(reasons) > MAX_UNANSWERED * count:
            raise Refused(f"{lacking}, so it may be too few rows. Most often: {most}")
        note += f"{lacking}, and count as undecided. Most often: {most}"
    for_alt, for_null = np.mean(logs <= -np.log(threshold)), np.mean(logs >= np.log(threshold))
    shares = np.array([for_alt, for_null, np.mean(~(np.abs(logs) >= np.log(threshold)))])
    error = share_error(shares, count).max()
    extra = {"mcse": error, "no_answer": len(reasons) / count, "note": note.strip()}
    return dict(zip(SHARES, shares)) | extra


def plan(
    hypothesis: Any,
    truth: Mapping[str, Any],
    n: Any,
    *,
    threshold: float = 10,
    simulations: int = 500,
    model: Any = None,
    idata: Any = None,
    against: Any = "complement",
    coords: Mapping[str, Any] | None = None,
    null: Any = None,
    alternative: Side = "two-sided",
    rope: Any = None,
    gamma: float = 1.0,
    information: Any = None,
    basis: AskedBasis = "auto",
    potentials: Potentials = None,
    mcse: float | None = 0.01,
    max_time: float | None = None,
    executor: Executor | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    **sample_kwargs: Any,
) -> pd.DataFrame:
    """Simulate studies of some sizes, and find how often their evidence reaches a threshold.

    A study draws its rows of predictors from the model's own, with replacement, and simulates new
    outcomes. It is tested once, at its end, with the model's priors. The rows must be exchangeable:
    time series, Gaussian processes and group effects are refused.

    Parameters
    ----------
    hypothesis : str, PyTensor expression, or a list of them
        As `var_names` in `hypothesis`.
    truth : dict
        True values of free variables, or of elements such as "beta[dose]". For all others, each
        study takes its own draw from the trace.
    n : int or list of int
        The numbers of rows in a study.
    threshold : float
        The evidence ratio that decides a study, for either side. It is the ratio behind a
        result's verdict, and not the posterior odds.
    simulations : int
        The number of studies of each size.
    model, idata
        A model of pilot or made-up data, and its trace. Without one the model is sampled, unless
        `truth` is complete.
    executor : concurrent.futures.Executor
        Runs the tests in parallel, with the same results.
    mcse : float or None
        The error of the log evidence of a study that is near a threshold. Others need less.
    against, coords, null, alternative, rope, gamma, information, basis, potentials
        As in `hypothesis`.
    max_time, random_seed, progressbar, **sample_kwargs
        As in `hypothesis`. A size that there is no time to finish is NaN.

    Returns
    -------
    DataFrame
        By `n`, the shares of studies that are `for_alt`, `for_null` and `undecided`, and the
        largest of their three errors, `mcse`. Studies with `no_answer` are among the undecided,
        and `note` says why.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Normal("mu", 0, 10), 1, observed=np.zeros(5))
    ...     table = ndc.plan("mu", {"mu": 1}, n=50, simulations=20, random_seed=1)
    >>> table["for_alt"].to_dict()
    {50: 1.0}
    """
    settings, rng = Settings.of(locals() | {"n": None}), generator(random_seed)
    check_executor(executor)
    check_positive("threshold", threshold)
    if threshold <= 1:
        raise Refused(f"threshold is an evidence ratio above 1, such as 10, and not {threshold}.")
    if isinstance(simulations, bool) or not isinstance(simulations, Integral):
        raise WrongType(f"simulations must be a whole number, not {simulations!r}.")
    check_positive("simulations", simulations)
    sizes = sizes_in(n, "n")
    [user] = user_models({"idata": (model, idata)}, settings, rng)
    request = user.request(hypothesis, Choices(coords, null, alternative, rope, against))
    stated, points = Truth.of(truth, user.reader()), user.two_points()
    rows = ByRows.of(user.graph, points)
    note = _checked_rows(rows, points, sizes[0])
    # A truth that is impossible, or cannot be simulated, is refused before the model is sampled.
    trial = stated.among({name: x[None] for name, x in points[0].items()})
    Simulator(rows, trial)(Study(sizes[0], 0, 0))
    simulate, found = Simulator(rows, _truths(user, stated, simulations, rng)), []
    note += f"From the trace: {', '.join(stated.open)}. " * bool(stated.open)
    with working(settings, "Simulating studies") as report:
        for i, size in enumerate(sizes):
            seeds = rng.integers(2**63, size=simulations).tolist()
            studies = [Study(size, *own) for own in enumerate(seeds)]
            tests = _tests(simulate, studies, request, settings, executor, rng)
            part = part_of(report, i / len(sizes), 1 / len(sizes))
            weighed = _weighed(tests, studies, threshold, rng, part)
            found.append(_shares(weighed, size, threshold, note))
    frame = pd.DataFrame(found, pd.Index(sizes, name="n"), [*SHARES, "mcse", "no_answer", "note"])
    frame.attrs = words_of(request) | {"truth": stated.words}
    frame.attrs |= {"threshold": float(threshold), "simulations": int(simulations)}
    if len(short := frame[frame["no_answer"] > frame["mcse"]]):
        warn_unreliable(short["note"].iloc[0])
    return frame
