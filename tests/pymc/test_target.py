"""Elements are chosen by their labels."""

import datetime

import pandas as pd
import pytest

import pymc_ndc as ndc

from ..helpers import (
    assert_matches,
    formula_2,
    labelled,
    run,
)


@pytest.mark.parametrize(
    ("labels", "wanted"),
    [
        (pd.date_range("2020-01-01", periods=2), "2020-01-02"),
        ([datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)], datetime.date(2020, 1, 2)),
        ([1, 0], 0),
        (["治疗", "доза"], "доза"),
        (pd.Categorical(["b", "a"]), ["a"]),
    ],
)
def test_labels_of_any_kind(labels, wanted, tmp_path):
    result = run("mu", labelled(labels), coords={"k": wanted})
    assert_matches(result, {"log_bf01": formula_2(3, 10)})
    result.to_netcdf(tmp_path / "r.nc")
    assert repr(ndc.from_netcdf(tmp_path / "r.nc")) == repr(result)
