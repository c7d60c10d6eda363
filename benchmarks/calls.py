"""Every other public call, over the work that a user would compare it with."""

from collections.abc import Callable
from functools import partial
from itertools import product
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pymc as pm
from scipy import special

import pymc_ndc as ndc
from tests.reference import exact
from tests.reference.cases import CASES

from .cases import regression
from .measure import QUIET, header, in_cold_process, row, sample, timed, warm_sample

YARN = {"n": (20, 12), "mean": (50, 55), "variance": (12, 40)}
TABLES = {
    "Smoking": [[32, 11], [60, 3]],
    "Teeth": [[4, 16], [1, 21]],
    "Lizard Perch": [[32, 11], [86, 35]],
}


def line(label: str, call: Callable[[], Any], against: str, seconds: float) -> tuple[Any, float]:
    value, taken = timed(call)
    row(label, taken, against, taken / seconds)
    return value, taken


def _cold_compare(whole: bool) -> float:
    pair = ndc.models.behrens_fisher(**YARN, tau=10)
    return timed(lambda: ndc.compare(*pair, **QUIET) if whole else list(map(sample, pair)))[1]


def declared_models() -> None:
    pairs = {"yarn": (ndc.models.behrens_fisher(**YARN, tau=10), np.geomspace(1, 100, 20))}
    pairs |= {
        k: (ndc.models.two_way_table(v), np.geomspace(0.1, 10, 20)) for k, v in TABLES.items()
    }
    for name, (pair, taus) in pairs.items():
        both = sum(warm_sample(model)[1] for model in pair)
        result, test = line(
            f"`compare`, {name}", partial(ndc.compare, *pair, **QUIET), "two `pm.sample`", both
        )
        line(
            f"`spectrum`, 20 points, {name}",
            partial(ndc.spectrum, result, taus, progressbar=False),
            "the test",
            test,
        )
    test, both = (in_cold_process(_cold_compare, whole) for whole in (True, False))
    row("`compare`, yarn, cold", test, "two `pm.sample`, cold", test / both)


def follow_ups(seed: int) -> None:
    for name in ("logistic", "logistic_mixed_1000"):
        case = CASES[name](seed=seed)
        trace, sampling = warm_sample(case.model)
        result, test = timed(
            partial(ndc.hypothesis, "beta", model=case.model, idata=trace, **QUIET)
        )
        line(
            f"`spectrum`, 20 points, {name}",
            partial(ndc.spectrum, result, progressbar=False),
            "the test, from a trace",
            test,
        )
        line(
            f"`criteria`, {name}",
            partial(ndc.criteria, result, progressbar=False),
            "`pm.sample`",
            sampling,
        )
        line(
            f"`marginal_likelihood`, {name}",
            partial(ndc.marginal_likelihood, trace, model=case.model, **QUIET),
            "`pm.sample`",
            sampling,
        )
        with TemporaryDirectory() as folder:
            line(
                f"`conditional` and `to_netcdf`, {name}",
                partial(result.to_netcdf, f"{folder}/r.nc"),
                "`pm.sample`",
                sampling,
            )


def many_tests(seed: int) -> None:
    model, _, y = regression(seed, 20, overwhelming=5)
    trace, sampling = warm_sample(model)
    line(
        "`summary`, 20 coefficients",
        partial(ndc.summary, trace, model=model, var_names="beta", **QUIET),
        "`pm.sample`",
        sampling,
    )
    model, _, y = regression(seed, 3)
    rng, test = np.random.default_rng(seed), {"model": model, "coords": {"beta_dim_0": 2}} | QUIET
    datasets = [{"response": y + rng.normal(size=len(y))} for _ in range(200)]
    warm_sample(model)

    def separately(data: dict[str, np.ndarray]) -> float:
        pm.set_data(data, model=model)
        return timed(partial(ndc.hypothesis, "beta", **test))[1]

    separate = 200 * np.mean([separately(data) for data in datasets[:10]])
    line(
        "`for_each`, 200 data sets",
        partial(ndc.for_each, datasets, "beta", **test),
        "200 calls (10 timed)",
        separate,
    )


def many_models(seed: int) -> list[str]:
    model, x, y = regression(seed, 8)
    trace, sampling = warm_sample(model)
    found, _ = line(
        "`select`, 8 predictors",
        partial(ndc.select, "beta", model=model, idata=trace, **QUIET),
        "`pm.sample`",
        sampling,
    )
    models, priors = (
        np.array(list(product([True, False], repeat=8))),
        {"sd": 50, "nuisance_sd": 50, "sigma_sd": 5},
    )
    logs = [
        exact.gaussian(y, x[:, ~m], np.c_[np.ones(len(y)), x[:, m]], **priors)["log_ndc01"]
        for m in models[1:]
    ]
    shares = special.softmax(np.r_[0, logs] - np.log(special.comb(8, models.sum(axis=1))))
    worst = np.abs(found.inclusion["prob"] - shares @ models).max()
    model, *_ = regression(seed, 30)
    trace, sampling = warm_sample(model)
    search = partial(ndc.select, "beta", model=model, idata=trace, progressbar=False)
    first, _ = line(
        "`select`, 30 predictors", partial(search, random_seed=1), "`pm.sample`", sampling
    )
    gap = np.abs(first.inclusion["prob"] - search(random_seed=2).inclusion["prob"]).max()
    case = CASES["logistic_mixed_1000"](seed=seed)
    models = {"null": pm.do(case.model, {"beta": 0.0}), "full": case.model}
    fits = {name: warm_sample(one) for name, one in models.items()}
    pairs = {name: (models[name], trace) for name, (trace, _) in fits.items()}
    both = sum(seconds for _, seconds in fits.values())
    table, _ = line(
        "`rank`, logistic_mixed_1000 and its null",
        partial(ndc.rank, pairs, **QUIET),
        "two `pm.sample`",
        both,
    )
    error = table.loc["null", "log_bf"] - table.loc["full", "log_bf"] - case.exact()["log_bf01"]
    return [
        f"`select`, 8 predictors: largest error {worst:.4f}",
        f"`select`, 30 predictors: largest gap between two seeds {gap:.3f}",
        f"`rank`: error of the log Bayes factor {error:.3f}, stated {np.hypot(*table['mcse']):.3f}",
    ]


def run(seed: int) -> None:
    header("call", "seconds", "against", "ratio")
    declared_models()
    follow_ups(seed)
    many_tests(seed)
    print("", *many_models(seed), sep="\n")
