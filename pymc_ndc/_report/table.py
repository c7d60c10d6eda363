"""Tests as rows of a DataFrame. A test that has no answer keeps its row, and says why."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._engine.analysis import Analysis
from .._errors import Refused
from .._result import UnreliableWarning
from .text import grade

NUMBERS = ["log_ndc01", "log_bf01", "mcse", "prob_null", "tau", "n", "log_evidence01"]


def as_row(analysis: Analysis) -> dict[str, Any]:
    result = analysis.result()
    row = {name: getattr(result, name) for name in (*NUMBERS, "basis", "reliable")}
    notes = result.notes if result.reliable else [result.verdict]
    return row | {"evidence": grade(result.log_evidence01), "note": " ".join(notes)}


def refused_row(error: Refused) -> dict[str, Any]:
    blank = {"basis": "", "reliable": False, "evidence": "", "note": str(error)}
    return dict.fromkeys(NUMBERS, np.nan) | blank


def as_frame(rows: Sequence[dict[str, Any]], index: Sequence[Any]) -> pd.DataFrame:
    columns = [*NUMBERS[:4], "evidence", "basis", *NUMBERS[4:], "reliable", "note"]
    frame = pd.DataFrame(rows, index=pd.Index(index), columns=columns)
    failed = frame[~frame["reliable"].astype(bool) & (frame["basis"] != "")]
    if len(failed):
        message = f"For {failed.index.tolist()}: {failed['note'].iloc[0]}"
        warnings.warn(message, UnreliableWarning, stacklevel=3)
    return frame
