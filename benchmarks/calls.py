"""Every other public call, over the work that a user would compare it with.

Each job runs twice in a new process: with empty compile caches, then with warm ones.
"""

import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from itertools import product
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from scipy import special

import pymc_ndc as ndc
from tests.reference import exact
from tests.reference.cases import CASES

from .cases import logistic_regression, regression
from .measure import QUIET, has_r, header, in_cold_process, row, sample, timed

YARN = {"n": (20, 12), "mean": (50, 55), "variance": (12, 40)}
SMOKING = [[32, 11], [60, 3]]


class Timing(NamedTuple):
    call: str
    seconds: float
    against: str
    their_seconds: float
    remark: str = ""


def drawn(plot: Callable[[Any], Any], what: Any) -> float:
    seconds = timed(lambda: plot(what).figure.savefig(BytesIO()))[1]
    plt.close("all")
    return seconds


def declared(name: str, seed: int) -> Iterator[Timing]:
    if name == "yarn":
        pair, taus = ndc.models.behrens_fisher(**YARN, tau=10), np.geomspace(1, 100, 20)
    else:
        pair, taus = ndc.models.two_way_table(SMOKING, tau=1), np.geomspace(0.1, 10, 20)
    (null, trace), both = timed(lambda: [sample(model) for model in pair])
    result, test = timed(partial(ndc.compare, *pair, null_idata=null, idata=trace, **QUIET))
    yield Timing(f"`compare`, {name}", test, "two `pm.sample`", both)
    spectrum, seconds = timed(partial(ndc.spectrum, result, taus, progressbar=False))
    yield Timing(f"`spectrum`, {name}", seconds, "two `pm.sample`", both)
    if name == "yarn":
        yield Timing("`plot_spectrum`", drawn(ndc.plot_spectrum, spectrum), "the same", both)


def one_model(name: str, seed: int) -> Iterator[Timing]:
    case = CASES[name](seed=seed)
    trace, sampling = timed(partial(sample, case.model))
    result = ndc.hypothesis("beta", model=case.model, idata=trace, **QUIET)
    with TemporaryDirectory() as folder:
        calls = {
            "`spectrum`": partial(ndc.spectrum, result, progressbar=False),
            "`criteria`": partial(ndc.criteria, result, progressbar=False),
            "`marginal_likelihood`": partial(
                ndc.marginal_likelihood, trace, model=case.model, **QUIET
            ),
            "`to_netcdf`, with `conditional`": partial(result.to_netcdf, f"{folder}/r.nc"),
            "`from_netcdf`": partial(ndc.from_netcdf, f"{folder}/r.nc"),
            "`plot_conditional`": partial(drawn, ndc.plot_conditional, result),
        }
        for label, call in calls.items():
            yield Timing(f"{label}, {name}", timed(call)[1], "`pm.sample`", sampling)
    null_model = pm.do(case.model, {"beta": 0.0})
    null, both = timed(partial(sample, null_model))
    both += sampling
    compare = partial(ndc.compare, null_model, case.model, null_idata=null, idata=trace, **QUIET)
    yield Timing(f"`compare`, {name}", timed(compare)[1], "two `pm.sample`", both)
    table, seconds = timed(
        partial(ndc.rank, {0: (null_model, null), 1: (case.model, trace)}, **QUIET)
    )
    error = table["log_bf"][0] - table["log_bf"][1] - case.exact()["log_bf01"]
    remark = f"off by {error:.2g}, stated {np.hypot(*table['mcse']):.2g}"
    yield Timing(f"`rank`, {name}", seconds, "two `pm.sample`", both, remark)


def coefficients(count: int, seed: int) -> Iterator[Timing]:
    model, *_ = regression(seed, count, overwhelming=5)
    trace, sampling = timed(partial(sample, model))
    table, seconds = timed(partial(ndc.summary, trace, model=model, var_names="beta", **QUIET))
    yield Timing(f"`summary`, {count} coefficients", seconds, "`pm.sample`", sampling)
    yield Timing(f"`plot_summary`, {count}", drawn(ndc.plot_summary, table), "the same", sampling)


def data_sets(count: int, seed: int) -> Iterator[Timing]:
    model, _, y = regression(seed, 3)
    rng = np.random.default_rng(seed)
    datasets = [{"response": y + rng.normal(size=len(y))} for _ in range(count)]
    call = partial(ndc.for_each, datasets, "beta", model=model, coords={"beta_dim_0": 2}, **QUIET)
    seconds = timed(call)[1]
    each = timed(partial(sample, model))[1]
    yield Timing(f"`for_each`, {count} data sets", seconds, "one `pm.sample`", each)


def _exact_inclusion(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    models = np.array(list(product([True, False], repeat=x.shape[1])))
    fit = partial(exact.gaussian, y, sd=50, nuisance_sd=50, sigma_sd=5)
    logs = [fit(x[:, ~m], np.c_[np.ones(len(y)), x[:, m]])["log_ndc01"] for m in models[1:]]
    log_prior = -np.log(special.comb(x.shape[1], models.sum(axis=1)))
    return special.softmax(np.r_[0, logs] + log_prior) @ models


def _in_r(package: str, x: np.ndarray, y: np.ndarray) -> float:
    with NamedTemporaryFile() as file:
        np.savetxt(file.name, np.c_[y, x], delimiter=",")
        script = Path(__file__).with_name("selection.R")
        return float(subprocess.check_output(["Rscript", script, file.name, package]))


def logistic_predictors(count: int, seed: int) -> Iterator[Timing]:
    model, *_ = logistic_regression(seed, count)
    trace, sampling = timed(partial(sample, model))
    seconds = timed(partial(ndc.select, "beta", model=model, idata=trace, **QUIET))[1]
    yield Timing(f"`select`, {count} predictors, logistic", seconds, "`pm.sample`", sampling)


def predictors(count: int, seed: int) -> Iterator[Timing]:
    model, x, y = regression(seed, count)
    trace, sampling = timed(partial(sample, model))
    found, seconds = timed(partial(ndc.select, "beta", model=model, idata=trace, **QUIET))
    remark = ""
    if count <= 8:
        remark = f"off by {np.abs(found.inclusion['prob'] - _exact_inclusion(x, y)).max():.1g}"
    yield Timing(f"`select`, {count} predictors", seconds, "`pm.sample`", sampling, remark)
    package, name = ("BayesFactor", "regressionBF") if found.enumerated else ("BMS", "bms")
    if has_r(package):
        yield Timing(
            f"`select`, {count} predictors", seconds, f"R's `{name}`", _in_r(package, x, y)
        )
    yield Timing(
        f"`plot_inclusion`, {count}", drawn(ndc.plot_inclusion, found), "the same", sampling
    )


JOBS = {
    declared: ["yarn", "Smoking"],
    one_model: ["logistic", "logistic_mixed_1000"],
    coefficients: [20, 100],
    data_sets: [5, 200],
    predictors: [8, 30],
    logistic_predictors: [12],
}


def _twice(job: Callable[..., Iterator[Timing]], *arguments: Any) -> list[list[Timing]]:
    return [list(job(*arguments)) for _ in range(2)]


def run(seed: int) -> None:
    header("call", "against", "seconds, warm", "ratio, warm", "ratio, cold", "check")
    for job, inputs in JOBS.items():
        for given in inputs:
            for cold, warm in zip(*in_cold_process(_twice, job, given, seed)):
                ratios = (one.seconds / one.their_seconds for one in (warm, cold))
                row(warm.call, warm.against, warm.seconds, *ratios, warm.remark)
