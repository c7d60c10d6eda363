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
from .._method.conditional import conditional_logs
from .._method.evidence import diagnostics
from .._method.outcome import Outcome
from .._method.sampling import Status
from .._numerics import budget
from .._numerics.density import rows
from .._pymc import traces
from .._pymc.adapter import PyMCModel
from .._report.text import grade
from .._result import Result
from .settings import Settings, one_thread

NUMBERS = ["log_ndc01", "log_bf01", "mcse", "prob_null", "tau", "n", "log_evidence01"]


def model_of(outcome: Outcome) -> PyMCModel:
    assert isinstance(outcome.problem.model, PyMCModel)
    return outcome.problem.model


@dataclass(frozen=True)
class Details:
    """What a result works out only when asked. Nothing is sampled for it."""

    outcome: Outcome
    seed: int
    idata: Any
    given_null_idata: Any = None

    @cached_property
    def null_idata(self) -> Any:
        evidence, problem = self.outcome.evidence, self.outcome.problem
        if self.given_null_idata is not None or not (evidence and evidence.null.draws.size):
            return self.given_null_idata
        space, draws = model_of(self.outcome).space, evidence.null.draws
        return traces.build(space.graph, space.decode(problem.at_null(rows(draws))), len(draws))

    @cached_property
    def conditional(self) -> xr.Dataset:
        if self.outcome.failure or not self.outcome.evidence:
            return xr.Dataset()
        with one_thread():
            null, alt = conditional_logs(self.outcome, self.seed)
        return xr.Dataset(
            {"null": (("null_chain", "null_draw"), null), "alt": (("chain", "draw"), alt)},
            attrs={"quantity": "log_ndc01" if self.outcome.calibration else "log_bf01"},
        )


def _notes(outcome: Outcome) -> list[str]:
    """What was decided automatically."""
    evidence, goal, draws, notes = outcome.evidence, outcome.options.effort.mcse, outcome.draws, []
    if outcome.no_ndc:
        notes.append(f"No NDC: {outcome.no_ndc}")
    if goal and evidence and not outcome.failure and outcome.mcse > goal:
        notes.append(f"The budget ended before the error fell to {goal:g}.")
    if outcome.problem.prior.improper:
        notes.append("No Bayes factor: the prior is flat, or its constant cannot be found.")
    if outcome.verdict and outcome.verdict.note:
        notes.append(outcome.verdict.note)
    if outcome.calibration:
        notes += model_of(outcome).sample_size_notes()
    if evidence and outcome.problem.question.is_two_sided and evidence.main.full.resampled:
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


def _as_result(outcome: Outcome, settings: Settings, details: Details | None = None) -> Result:
    problem, calibration, verdict = outcome.problem, outcome.calibration, outcome.verdict
    numbers = {
        "log_ndc01": float(outcome.log_ndc01.value),
        "log_bf01": np.nan if problem.prior.improper else float(outcome.log_bf01.value),
        "mcse": float(outcome.mcse),
    }
    failure = {"failure": outcome.failure} if outcome.failure else {}
    other = verdict and verdict.basis not in ("ndc", "bayes_factor")
    return Result(
        problem.question.m0.words,
        problem.question.m1.words,
        **withheld(numbers, diagnostics(outcome.evidence) | failure),
        basis=verdict.basis if verdict else "bayes_factor",
        tau=calibration.tau if calibration else np.nan,
        n=calibration.n if calibration else np.nan,
        nu=problem.size,
        prior_odds=float(settings.prior_odds),
        gamma=float(settings.gamma),
        notes=tuple(_notes(outcome)),
        log_other01=float(verdict.log_evidence01.value) if verdict and other else np.nan,
        details=details,
    )


def reported(outcome: Outcome, settings: Settings, rng: np.random.Generator, *given: Any) -> Result:
    """What a public call returns, with a warning if it is unreliable. `given` are its traces."""
    if outcome.failure:
        label = outcome.problem.question.label
        warn_unreliable(f"No reliable result for {label}: {outcome.failure}", depth=2)
    details = Details(outcome, int(rng.integers(2**63)), *given)
    return _as_result(outcome, settings, details)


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


def refused_row(reason: str) -> dict[str, Any]:
    blank = {"basis": "", "reliable": False, "evidence": "", "note": reason}
    return dict.fromkeys(NUMBERS, np.nan) | blank


def row_of(test: Callable[[], Outcome], settings: Settings) -> dict[str, Any]:
    """A test that is refused, or that there is no time left for, keeps its row and says why."""
    if budget.overdue():
        return refused_row(budget.OVERDUE)
    try:
        result = _as_result(test(), settings)
    except Refused as error:
        return refused_row(str(error))
    row = {name: getattr(result, name) for name in (*NUMBERS, "basis", "reliable")}
    notes = result.notes if result.reliable else [result.verdict]
    return row | {"evidence": grade(result.log_evidence01), "note": " ".join(notes)}


def table(found: Sequence[dict[str, Any]], index: Sequence[Any]) -> pd.DataFrame:
    """The table that a public call returns, with a warning if a row is unreliable."""
    columns = [*NUMBERS[:4], "evidence", "basis", *NUMBERS[4:], "reliable", "note"]
    frame = pd.DataFrame(found, index=pd.Index(index), columns=columns)
    failed = frame[~frame["reliable"].astype(bool) & (frame["basis"] != "")]
    if len(failed):
        warn_unreliable(f"For {failed.index.tolist()}: {failed['note'].iloc[0]}", depth=2)
    return frame
