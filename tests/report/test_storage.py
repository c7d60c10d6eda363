"""Results in files and in pickles."""

import pickle
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_ndc as ndc
from pymc_ndc._result import StoredDetails

from ..helpers import (
    age,
    assert_matches,
    regression,
    regression_result,
    rough_trace,
)

SAVED = sorted((Path(__file__).parents[1] / "saved").glob("version1_*.nc"))


def assert_same(first, second):
    for name in {field.name for field in fields(ndc.Result)} - {"details"}:
        np.testing.assert_equal(getattr(first, name), getattr(second, name))
    pd.testing.assert_frame_equal(first.estimate, second.estimate)
    pd.testing.assert_series_equal(first.sensitivity, second.sensitivity)
    assert first.report() == second.report()
    xr.testing.assert_identical(first.conditional, second.conditional)
    np.testing.assert_array_equal(
        first.idata["posterior"]["beta"], second.idata["posterior"]["beta"]
    )


def test_results_are_saved_and_pickled(tmp_path):
    result, path = regression_result(), tmp_path / "result.nc"
    result.to_netcdf(path)
    assert_same(ndc.from_netcdf(path), result)
    assert_same(pickle.loads(pickle.dumps(result)), result)
    with xr.open_dataset(path) as plain:
        assert plain["log_ndc01"] == result.log_ndc01
        assert plain.attrs["pymc_ndc_format_version"] == 2
    assert age(ndc.from_netcdf(path).idata).log_ndc01 == result.log_ndc01


def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch):
    path = tmp_path / "result.nc"
    regression_result().to_netcdf(path)

    def fail(tree, target, **_):
        Path(target).write_bytes(b"half")
        raise OSError("disk full")

    monkeypatch.setattr(xr.DataTree, "to_netcdf", fail)
    with pytest.raises(OSError, match="disk full"):
        regression_result("dose").to_netcdf(path)
    assert list(tmp_path.iterdir()) == [path]
    assert ndc.from_netcdf(path).log_ndc01 == regression_result().log_ndc01


def test_version_1_files_of_both_pymc_versions_open():
    assert len(SAVED) == 2
    for path in SAVED:
        result = ndc.from_netcdf(path)
        assert_matches(result, {"log_bf01": -np.log(17.25888)})
        assert result.null_hypothesis == "theta = 0"
        assert result.conditional["alt"].shape == result.idata["posterior"]["theta"].shape
        assert "log_sigma" in result.null_idata["posterior"]
        assert result.estimate.empty and result.sensitivity.empty
        assert "Positive evidence for M1" in repr(result) and "NDC10 = 12" in result.report()


def test_a_version_2_file_keeps_the_number_behind_its_verdict():
    result = ndc.from_netcdf(Path(__file__).parents[1] / "saved" / "version2_pymc6.nc")
    assert result.basis == "unit_information"
    assert result.log_evidence01 == pytest.approx(0, abs=0.01)  # one toss says nothing
    assert result.log_ndc01 == pytest.approx(-np.log(50), abs=0.02)
    assert result.priors == ("b ~ Normal(mu=0, sigma=100)",)
    assert list(result.sensitivity.index) == ["b"]
    # The toss only rules out the negative half of the prior.
    assert result.estimate.loc["b", "mean"] == pytest.approx(100 * np.sqrt(2 / np.pi), abs=8)


def test_a_pickle_with_the_fields_of_version_1_opens():
    result, old = regression_result(), object.__new__(ndc.Result)
    state, details = result.__getstate__(), object.__new__(StoredDetails)
    newer = {"log_other01", "estimates", "priors", "unit", "width"}
    vars(details).update({k: v for k, v in vars(state["details"]).items() if k != "slopes"})
    vars(old).update({k: v for k, v in state.items() if k not in newer}, details=details)
    for copy in (old, pickle.loads(pickle.dumps(old))):
        assert copy.estimate.empty and copy.sensitivity.empty
        assert repr(copy).splitlines()[:4] == repr(result).splitlines()[:4]
        assert result.verdict in copy._repr_html_() and "Spitzner" in copy.report()


def test_a_pickle_made_under_pymc_5_opens_whole(tmp_path):
    """It is 0.2.0's `compare(*t_test(SLEEP), draws=200, chains=2)`."""
    result = ndc.from_pickle(SAVED[0].with_name("version1_pymc5.pickle"))
    assert_matches(result, {"log_bf01": -np.log(17.25888)})
    assert set(result.idata.children) >= {"posterior", "sample_stats", "observed_data"}
    assert result.idata["posterior"]["theta"].shape == (2, 200)
    assert "log_sigma" in result.null_idata["posterior"]
    result.to_netcdf(tmp_path / "again.nc")
    xr.testing.assert_identical(
        ndc.from_netcdf(tmp_path / "again.nc").conditional, result.conditional
    )


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "file.nc"
    rough_trace(regression()[0]).to_netcdf(path)
    with pytest.raises(ValueError, match="not a pymc-ndc result"):
        ndc.from_netcdf(path)
    xr.Dataset(attrs={"pymc_ndc_format_version": 3}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="Upgrade"):
        ndc.from_netcdf(path)
    path.write_text("log_ndc01,1.2")
    with pytest.raises(ValueError, match="not a netCDF"):
        ndc.from_netcdf(path)


@pytest.mark.parametrize(
    "path",
    [
        "_result\nResult",
        "_result\nStoredDetails",
        "_select\nSelection",
        "_marginal\nMarginalLikelihood",
        "_pymc.distribution\nScalarRV",
    ],
)
def test_classes_are_where_stored_pickles_look_for_them(path):
    found = pickle.loads(f"cpymc_ndc.{path}\n.".encode())
    assert f"{found.__module__}\n{found.__name__}" == f"pymc_ndc.{path}"
