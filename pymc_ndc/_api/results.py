"""From an `Outcome` to what a user gets: a result, or a row of a table."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._errors import Refused, UnreliableWarning, WrongType
from .._method.batch import Tested
from .._method.combining import Answer
from .._method.conditional import conditional_logs
from .._method.evidence import diagnostics
from .._method.outcome import Outcome
from .._method.sampling import Status
from .._method.verdict import Verdict
from .._numerics import budget
from .._numerics.density import rows
from .._pymc import traces
from .._pymc.adapter import PyMCModel, model_of
from .._pymc.graph import ModelGraph
from .._pymc.prior_words import prior_words
from .._report.numbers import ESTIMATE
from .._report.phrases import grade
from .._result import Result
from .directions import direction_notes
from .estimates import labelled
from .question import Asked
from .sensitivity import sensitivity, sensitivity_notes
from .settings import Settings, one_thread

Row = dict[str, Any]
NO_ESTIMATE = (
    "No estimate: the whole posterior could not be sampled, or a tested quantity is undefined in "
    "part of it."
)
NUMBERS = ["log_ndc01", "log_bf01", "mcse", "prob_null", "tau", "n", "log_evidence01"]
# Each ratio for M1, as a result prints it, by the log that it follows from.
RATIOS = {"evidence10": "log_evidence01", "ndc10": "log_ndc01", "bf10": "log_bf01"}
# What a reader looks for comes first, since a wide table is cut at the right.
COLUMNS = [*ESTIMATE, "evidence", *RATIOS, "prob_null", "basis", *RATIOS.values(), "mcse"]
COLUMNS += ["tau", "n", "reliable", "note"]


@dataclass(frozen=True)
class Details:
    """What a result works out only when asked. Nothing is sampled for it."""

    answer: Answer
    seed: int
    idata: Any
    given_null_idata: Any = None

    @property
    def outcome(self) -> Outcome:
        """Of a question that was one test."""
        if not self.answer.only:
            raise Refused(
                f"{self.answer.label} is weighed in several steps, so it has no one prior to vary "
                "and no one null model. Ask this of one equality, or of linear inequalities alone."
            )
        return self.answer.only

    @cached_property
    def null_idata(self) -> Any:
        if not self.answer.only:
            return None
        evidence, problem = self.outcome.evidence, self.outcome.problem
        if self.given_null_idata is not None or not (evidence and evidence.null.draws.size):
            return self.given_null_idata
        space, draws = model_of(self.outcome).space, evidence.null.draws
        return traces.build(space.graph, space.decode(problem.at_null(rows(draws))), len(draws))

    @cached_property
    def sensitivity(self) -> pd.Series:
        with one_thread():
            return sensitivity(self.answer)

    @cached_property
    def conditional(self) -> xr.Dataset:
        if not self.answer.only or self.outcome.failure or not self.outcome.evidence:
            return xr.Dataset()
        with one_thread():
            null, alt = conditional_logs(self.outcome, self.seed)
        return xr.Dataset(
            {"null": (("null_chain", "null_draw"), null), "alt": (("chain", "draw"), alt)},
            attrs={"quantity": "log_ndc01" if self.outcome.calibration else "log_bf01"},
        )


def _model_notes(
    graph: ModelGraph, no_ndc: str | None, improper: bool, verdict: Verdict | None
) -> list[str]:
    notes = [f"Summed out: {', '.join(sorted(graph.summed))}."] if graph.summed else []
    notes += [f"No NDC: {no_ndc}"] if no_ndc else []
    if improper:
        notes.append("No Bayes factor: the prior is flat, or its constant cannot be found.")
    return notes + ([verdict.note] if verdict and verdict.note else [])


def _unit(outcome: Outcome) -> str:
    """Where the calibration came from."""
    problem, calibration = outcome.problem, outcome.calibration
    sources = {
        "": not calibration,
        "neutral_data": problem.neutral,
        "information": problem.information,
        "declared": calibration and calibration.declared,
        "n": outcome.options.n,
    }
    return next((name for name, holds in sources.items() if holds), "automatic")


def _described(answer: Answer) -> dict[str, Any]:
    """The fields that only a result's text needs, and that a table's row goes without."""
    calibration = answer.leading.calibration
    widths = calibration and not answer.failure and calibration.widths
    priors = (words for outcome in answer.outcomes for words in prior_words(model_of(outcome)))
    with np.errstate(all="ignore"):
        width = float(np.exp(widths().logs.mean())) if widths else np.nan
    return {"priors": tuple(dict.fromkeys(priors)), "unit": _unit(answer.leading), "width": width}


def _notes(outcome: Outcome, alone: bool) -> list[str]:
    """What was decided automatically. A test that is not `alone` is one step of a question."""
    problem, evidence, draws = outcome.problem, outcome.evidence, outcome.draws
    graph = model_of(outcome).space.graph
    notes = _model_notes(graph, outcome.no_ndc, problem.prior.improper, outcome.verdict)
    if outcome.calibration:
        automatic = _unit(outcome) in ("automatic", "n")
        notes += model_of(outcome).sample_size_notes(automatic, outcome.options.n)
    notes += sensitivity_notes(outcome) if alone else []
    if evidence and problem.question.is_two_sided and evidence.main.full.resampled:
        irregular = evidence.main.method == "importance sampling" and draws.status != Status.STARTS
        why = draws.checks.failure or (irregular and "the posterior is far from normal")
        notes.append(
            f"The trace could not be used as it was{f' ({why})' if why else ''}, so the model was "
            "sampled again."
        )
    if evidence and not outcome.failure and evidence.modes > 1:
        count = evidence.modes
        notes.append(f"A posterior has {count} separate modes or regions. Each was weighed.")
    return notes


def withheld(numbers: dict[str, float], checks: dict[str, Any]) -> dict[str, Any]:
    """A result's fields. After a failure the numbers are NaN, and move to the diagnostics."""
    if "failure" not in checks:
        return numbers | {"diagnostics": checks}
    raw = {f"raw_{name}": value for name, value in numbers.items()}
    return dict.fromkeys(numbers, np.nan) | {"diagnostics": checks | raw}


def warn_unreliable(message: str, depth: int = 1) -> None:
    """At the user's own line, from `depth` functions into the package."""
    warnings.warn(message, UnreliableWarning, stacklevel=2 + depth)


def _as_result(answer: Answer, settings: Settings, details: Details | None = None) -> Result:
    outcomes, leading, goal = answer.outcomes, answer.leading, settings.mcse
    numbers = {name: float(getattr(answer, name).value) for name in ("log_ndc01", "log_bf01")}
    checks = diagnostics(*(outcome.evidence for outcome in outcomes))
    checks |= {"failure": answer.failure} if answer.failure else {}
    notes = [*answer.notes, *(note for x in outcomes for note in _notes(x, x is answer.only))]
    notes += direction_notes(answer.only) if answer.only else []
    if not answer.failure and any(np.isnan(lower) for *_, lower, _ in answer.estimates):
        notes.append(NO_ESTIMATE)
    if goal and leading.evidence and not answer.failure and answer.mcse > goal:
        notes.append(f"The budget ended before the error fell to {goal:g}.")
    other = answer.basis not in ("ndc", "bayes_factor")
    return Result(
        answer.null_words,
        answer.alt_words,
        **withheld(numbers | {"mcse": float(answer.mcse)}, checks),
        basis=answer.basis,
        tau=leading.calibration.tau if leading.calibration else np.nan,
        n=leading.calibration.n if leading.calibration else np.nan,
        nu=leading.problem.size,
        prior_odds=float(settings.prior_odds),
        gamma=float(settings.gamma),
        notes=tuple(dict.fromkeys(notes)),
        log_other01=float(answer.log_evidence01.value) if other else np.nan,
        estimates=answer.estimates,
        **(_described(answer) if details else {}),
        details=details,
    )


def reported(answer: Answer, settings: Settings, rng: np.random.Generator, *given: Any) -> Result:
    """What a public call returns, with a warning if it is unreliable. `given` are its traces."""
    if answer.failure:
        warn_unreliable(f"No reliable result for {answer.label}: {answer.failure}", depth=2)
    details = Details(answer, int(rng.integers(2**63)), *given)
    with one_thread():
        return _as_result(answer, settings, details)


def details_of(result: Result) -> Details:
    """What further questions about a result start from."""
    if not isinstance(result, Result):
        raise WrongType(
            f"result must come from compare or hypothesis, not be a {type(result).__name__}."
        )
    if not isinstance(result.details, Details):
        raise Refused(
            "A saved or pickled result has no model. Run the test again with idata=result.idata, "
            "which samples little or nothing."
        )
    if not (result.reliable and result.details.outcome.evidence):
        raise Refused(f"There is nothing to build on. {result.verdict}")
    return result.details


def refused_row(reason: str) -> Row:
    blank = {"basis": "", "reliable": False, "evidence": "", "note": reason}
    return dict.fromkeys(NUMBERS, np.nan) | blank


def _as_row(result: Result) -> Row:
    row = {name: getattr(result, name) for name in (*NUMBERS, "basis", "reliable")}
    if len(result.estimates) == 1:
        row |= dict(zip(ESTIMATE, result.estimates[0][1:]))
    notes = result.notes if result.reliable else [result.verdict]
    return row | {"evidence": grade(result.log_evidence01), "note": " ".join(notes)}


def as_row(answer: Answer, settings: Settings) -> Row:
    return _as_row(_as_result(answer, settings))


def batched_row(
    tested: Tested,
    asked: Asked,
    model: PyMCModel,
    settings: Settings,
    estimate: np.ndarray | None = None,
) -> Row:
    """The `estimate` has a mean and two ends for each element of θ, as `summarised` gives them."""
    labels = [label for part in asked.parts for label in part.labels]
    # θ leaves out the elements that follow from the others, and a row shows only a lone one.
    estimates = labelled(labels, estimate) if estimate is not None and len(labels) == 1 else ()
    verdict, graph = tested.verdict, model.space.graph
    notes = [*asked.notes, *_model_notes(graph, None, tested.improper, verdict)]
    result = Result(
        asked.m0.words,
        asked.m1.words,
        log_ndc01=float(tested.log_ndc01.value),
        log_bf01=np.nan if tested.improper else float(tested.log_bf01.value),
        mcse=float(tested.mcse),
        diagnostics={},
        basis=verdict.basis,
        tau=tested.tau,
        n=float(tested.n),
        nu=len(labels),
        prior_odds=float(settings.prior_odds),
        gamma=float(settings.gamma),
        notes=(*notes, *model.sample_size_notes(False, settings.n)),
        log_other01=float(verdict.log_evidence01.value),
        estimates=estimates,
    )
    return _as_row(result)


def row_of(test: Callable[[], Answer], settings: Settings) -> Row:
    """A test that is refused, or that there is no time left for, keeps its row and says why."""
    if budget.overdue():
        return refused_row(budget.OVERDUE)
    try:
        return as_row(test(), settings)
    except Refused as error:
        return refused_row(str(error))


def table(found: Sequence[Row], index: Sequence[Any]) -> pd.DataFrame:
    """The table that a public call returns, with a warning if a row is unreliable."""
    frame = pd.DataFrame(found, index=pd.Index(index), columns=COLUMNS)
    frame[ESTIMATE] = frame[ESTIMATE].astype(float)
    with np.errstate(over="ignore"):
        frame[list(RATIOS)] = np.exp(-frame[list(RATIOS.values())].to_numpy(float))
    failed = frame[~frame["reliable"].astype(bool) & (frame["basis"] != "")]
    if len(failed):
        warn_unreliable(f"For {failed.index.tolist()}: {failed['note'].iloc[0]}", depth=2)
    return frame
