"""Tests that are weighed in a batch: is any answer wrong, and is its stated error true?

Each is run as a row of `summary` and of `for_each`, with the full estimator switched off.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from typing import Any
from unittest.mock import patch

import numpy as np

import pymc_ndc as ndc
from pymc_ndc._api.results import refused_row
from tests.helpers import rough_trace
from tests.reference.cases import CASES
from tests.reference.generated import REWRITES, generate

from .calibration import SEEDS
from .generated import MAX_ERROR, MAX_ERRORS, MODELS
from .measure import header, row

CALLS = ("summary", "for_each")


def _batched_rows(model: Any, question: dict[str, Any], seed: int) -> Iterator[Any]:
    """For each call: its row, or None if it was refused or left to the full estimator."""
    options = question | {"model": model, "random_seed": seed, "progressbar": False}
    for call in (partial(ndc.summary, rough_trace(model)), partial(ndc.for_each, [{}])):
        with (
            patch("pymc_ndc._api.tables.FEW_ROWS", 0),
            patch("pymc_ndc._api.tables.row_of", lambda *_: refused_row("")),
            patch("pymc_ndc._api.for_each.row_of", lambda *_: refused_row("")),
        ):
            try:
                table = call(**options)
            except ndc.Refused as refusal:
                print(f"Seed {seed} is refused: {refusal}", file=sys.stderr)
                table = []
        yield table.iloc[0] if len(table) == 1 and table["reliable"].all() else None


def _errors(model: Any, question: dict[str, Any], exact: Callable, seed: int) -> np.ndarray:
    """For each call: the error of the less precise log, the larger error, and the stated one."""
    warnings.simplefilter("ignore")
    found, exact = np.full((len(CALLS), 3), np.nan), cache(exact)
    for own, answer in zip(found, _batched_rows(model, question, seed)):
        if answer is not None:
            keys = [key for key in ("log_ndc01", "log_bf01") if key in exact()]
            errors = [abs(answer[key] - exact()[key]) for key in keys]
            own[:] = errors[0], np.nanmax(errors), answer["mcse"]
    return found


def _of_generated(seed: int) -> np.ndarray:
    made = generate(seed)
    question = {"var_names": "b", "null": made.null}
    return _errors(made.model(REWRITES[seed % len(REWRITES)]), question, made.exact, seed)


def _of_case(name: str, seed: int) -> np.ndarray:
    case = CASES[name](seed=seed)
    return _errors(case.model, case.hypothesis, case.exact, seed)


def run(seed: int) -> None:
    names = [name for name in CASES if name != "logistic_mixed_1000"] * SEEDS
    jobs = {
        "generated": (_of_generated, range(MODELS * seed // 20, MODELS * seed // 20 + MODELS)),
        "reference cases": (_of_case, sorted(names), [*range(seed, seed + SEEDS)] * len(CASES)),
    }
    header("models", "call", "runs", "batched", "wrong", "within 2 errors", "largest error")
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for label, job in jobs.items():
            for call, found in zip(CALLS, np.stack(list(pool.map(*job, chunksize=5)), axis=1)):
                errors, worst, stated = found[np.isfinite(found[:, 2])].T
                wrong = worst > np.maximum(MAX_ERROR, MAX_ERRORS * stated)
                counts = map(str, (len(found), len(errors), wrong.sum()))
                row(
                    label, f"`{call}`", *counts, f"{np.mean(errors <= 2 * stated):.1%}", worst.max()
                )
