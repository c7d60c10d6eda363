"""What a result prints, plots and stores; and what a call leaves as it found it."""

import datetime
import multiprocessing
import pickle
import signal
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
import xarray as xr

import pymc_ndc as ndc
from pymc_ndc._pymc.compat import as_tree

from .helpers import (
    QUIET,
    assert_matches,
    formula_2,
    regression,
    regression_exact,
    regression_result,
    rough_trace,
    run,
    run_pair,
    trace_of,
    with_z,
)

SAVED = sorted((Path(__file__).parent / "saved").glob("version1_*.nc"))


def age(trace, model=None, **options):
    return ndc.hypothesis(
        "beta",
        coords={"term": "age"},
        model=model or regression()[0],
        idata=trace,
        **QUIET | options,
    )


def test_text_has_the_digits_that_the_error_supports():
    result = replace(
        regression_result(), log_ndc01=-1.23456, log_bf01=3.37, mcse=0.004, tau=100, n=80
    )
    assert repr(result).splitlines()[:8] == [
        "M0            beta[age] = 0",
        "M1            beta[age] ≠ 0",
        "Verdict       Positive evidence for M1, by the neutral-data comparison.",
        "P(M0 | data)  0.225",
        "P(M1 | data)  0.775",
        "NDC           NDC10 = 3.44   (log NDC01 = -1.235 ± 0.004)",
        "Bayes factor  BF01 = 29.1   (log BF01 = 3.370 ± 0.004)",
        "Prior scale   τ = 100, n = 80",
    ]
    assert "NDC10 = 1.97e+434" in repr(replace(result, log_ndc01=-1000))


def labelled(labels):
    with pm.Model(coords={"k": labels}) as model:
        pm.Normal("y", pm.Normal("mu", 0, 10, dims="k"), 1, observed=np.c_[with_z(1), with_z(3)])
    return model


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


def test_labels_stay_text():
    model = labelled(["<b>", r"$x_{ \bad$"])
    result = run("mu", model)
    assert "<b>" not in result._repr_html_()
    assert "&lt;b&gt;" in result._repr_html_()
    selection = ndc.select("mu", model=model, idata=result.idata, **QUIET)
    assert "<b>" not in selection._repr_html_()
    for ax in (
        ndc.plot_summary(ndc.summary(result.idata, model=model, **QUIET)),
        ndc.plot_inclusion(selection),
        ndc.plot_conditional(result),
        ndc.plot_spectrum(ndc.spectrum(result, [5, 20]), {"$a_{$": 1.0}),
    ):
        ax.figure.canvas.draw()  # bad mathematics would raise here
        assert any(r"\$x_{" in text.get_text() for text in [ax.title, *ax.get_yticklabels()])
    plt.close("all")


def test_the_spectrum_plot_shows_twice_the_log_odds_for_m1():
    curve, (_, ax) = ndc.spectrum(regression_result(), [1, 10, 100]), plt.subplots()
    assert ndc.plot_spectrum(curve, ax=ax) is ax
    np.testing.assert_allclose(ax.lines[0].get_ydata(), -2 * curve["log_ndc01"])
    assert ax.get_xscale() == "log"
    plt.close("all")


@pytest.mark.parametrize(
    "holder",
    [
        list,
        tuple,
        pl.Series,
        lambda x: pd.Series(x, dtype="Int64", index=x[::-1]),
        lambda x: np.array(x, "uint8"),
        np.ma.array,
    ],
)
def test_columns_as_users_hold_them(holder):
    values = [200, 250, 220, 255, 180, 240]
    clean = run_pair(*ndc.models.t_test(np.array(values, float), null=200))
    assert run_pair(*ndc.models.t_test(holder(values), null=200)).log_bf01 == clean.log_bf01
    assert ndc.design_information(holder(values)) == pytest.approx(np.var(values))


def test_traces_as_users_hold_them(tmp_path):
    _, trace, *_ = regression()
    trace.to_netcdf(tmp_path / "trace.nc")
    for held in (
        az.from_netcdf(tmp_path / "trace.nc"),
        trace.sel(draw=slice(None, None, 3)),
        trace.isel(term=[1, 0]),
        as_tree(trace)["posterior"].to_dataset(),
        az.extract(trace),
    ):
        assert_matches(age(held), regression_exact(1))


def test_a_trace_of_other_data_is_refused():
    original, trace, x, y = regression()
    for change in ({"response": y[::-1]}, {"x": x[::-1]}):
        model = original.copy()
        pm.set_data(change, model=model)
        with pytest.raises(ValueError, match="another model or of other data"):
            age(trace, model)
    draws = {name: trace["posterior"][name].values for name in ("alpha", "beta", "sigma")}
    with pytest.raises(ValueError, match="outside this model's posterior"):
        age(trace_of(draws | {"alpha": draws["alpha"] + 5}))
    with pytest.raises(TypeError, match=r"what pm\.sample returns"):
        age(draws)


def test_the_same_seed_gives_the_same_result_and_nothing_is_changed():
    model, trace, *_ = regression()
    before, variables = as_tree(trace).copy(deep=True), dict(model.named_vars)
    first, second = (
        age(trace, alternative="less", random_seed=np.random.default_rng(3)) for _ in "12"
    )
    assert (first.log_ndc01, first.mcse) == (second.log_ndc01, second.mcse)
    assert age(trace, alternative="less", random_seed=4).log_ndc01 != first.log_ndc01
    assert as_tree(trace).identical(before)
    assert dict(model.named_vars) == variables


def test_a_first_call_in_a_new_process_is_silent_and_leaves_pytensor_whole():
    script = """
import pymc as pm
from tests.helpers import run
for shape in ((), (2,)):
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 1, 1, shape=shape), observed=[3, 4])
    assert run("p", model, null=0.5).reliable
"""
    root = Path(__file__).parent.parent
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=root)
    assert (done.returncode, done.stdout) == (0, b"")
    assert b"Traceback" not in done.stderr


def test_an_interrupt_leaves_nothing_behind():
    _, trace, *_ = regression()
    before, children = as_tree(trace).copy(deep=True), multiprocessing.active_children()
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            age(trace, mcse=1e-6)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert as_tree(trace).identical(before)
    assert set(multiprocessing.active_children()) <= set(children)
    assert age(trace).log_ndc01 == regression_result().log_ndc01


def test_work_continues_until_the_error_is_met():
    result = age(regression()[1], mcse=2e-4)
    assert result.mcse <= 2e-4
    assert_matches(result, regression_exact(1))


def assert_same(first, second):
    for name in {field.name for field in fields(ndc.Result)} - {"details"}:
        np.testing.assert_equal(getattr(first, name), getattr(second, name))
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


def test_a_version_2_file_keeps_the_number_behind_its_verdict():
    result = ndc.from_netcdf(Path(__file__).parent / "saved" / "version2_pymc6.nc")
    assert result.basis == "unit_information"
    assert result.log_evidence01 == pytest.approx(0, abs=0.01)  # one toss says nothing
    assert result.log_ndc01 == pytest.approx(-np.log(50), abs=0.02)


def test_a_pickle_with_the_fields_of_version_1_opens():
    result, old = regression_result(), object.__new__(ndc.Result)
    vars(old).update({k: v for k, v in result.__getstate__().items() if k != "log_other01"})
    assert repr(old) == repr(result)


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
