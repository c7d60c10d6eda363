"""Tests as rows of a DataFrame."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .numbers import Numbers
from .text import grade, verdict

NUMBERS = ["log_ndc01", "log_bf01", "mcse", "prob_null", "tau", "n", "log_evidence01"]


def as_row(result: Numbers) -> dict[str, Any]:
    row = {name: getattr(result, name) for name in (*NUMBERS, "basis", "reliable")}
    notes = result.notes if result.reliable else [verdict(result)]
    return row | {"evidence": grade(result.log_evidence01), "note": " ".join(notes)}


def refused_row(reason: str) -> dict[str, Any]:
    blank = {"basis": "", "reliable": False, "evidence": "", "note": reason}
    return dict.fromkeys(NUMBERS, np.nan) | blank


def as_frame(rows: Sequence[dict[str, Any]], index: Sequence[Any]) -> pd.DataFrame:
    columns = [*NUMBERS[:4], "evidence", "basis", *NUMBERS[4:], "reliable", "note"]
    return pd.DataFrame(rows, index=pd.Index(index), columns=columns)
