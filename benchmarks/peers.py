"""Error of log BF01, time and memory: ours and the peers', from 4 × 1000 draws a model."""

import os
import subprocess
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import arviz as az
import numpy as np
import pymc as pm

import pymc_ndc as ndc
from pymc_ndc._inputs import as_tree
from pymc_ndc._numerics.density import Density, rows
from pymc_ndc._numerics.sampling.posterior import Posterior
from tests.reference.cases import CASES, Case

from .cases import EVERY_CASE
from .measure import geometric_mean, has_r, header, peak_megabytes, row, sample, timed

RUNS = 4  # but one of SMC
TOOLS = ("ours", "R normal", "R warp3", "az.bayes_factor", "pm.sample_smc")
NOTHING = (np.nan, np.nan, np.nan)


def in_r(density: Density, draws: np.ndarray) -> np.ndarray:
    """(method, [log integral, seconds, megabytes])"""
    size = draws.shape[2]
    if not size:
        return np.array([[density.log(np.empty((1, 0)))[0], 0, 0]] * 2)
    reader, writer = os.pipe()
    with NamedTemporaryFile() as file, open(reader, "rb") as requests:
        # R fits its proposal on the first half of the rows, so that is each chain's first half.
        np.vstack([rows(half) for half in np.array_split(draws, 2, axis=1)]).tofile(file.name)
        command = [
            "Rscript",
            Path(__file__).with_name("bridge.R"),
            file.name,
            str(size),
            f"/dev/fd/{writer}",
        ]
        r = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[writer],
        )
        os.close(writer)
        while point := requests.read(8 * size):
            os.write(r.stdin.fileno(), density.log(np.frombuffer(point)[None]).tobytes())
        # R answers NA where its iteration fails.
        return np.array(r.communicate()[0].replace(b"NA", b"nan").split(), float).reshape(2, 3)


def in_r_twice(density: Density, draws: np.ndarray) -> np.ndarray:
    """Where R overflows, it may not with its proposal fitted on every other draw."""
    found = in_r(density, draws)
    alternate = np.hstack([draws[:, ::2], draws[:, 1::2]])
    return in_r(density, alternate) if np.isnan(found).any() else found


def bridgesampling(result: ndc.Result, seed: int) -> np.ndarray:
    """On M1's trace and as many draws of M0, which our sampler makes."""
    outcome, rng = result.details.outcome, np.random.default_rng(seed)
    problem, evidence, whole = (
        outcome.problem,
        outcome.evidence,
        outcome.problem.question.is_two_sided,
    )
    box = problem.prior.support if whole else evidence.m1.cells[0]
    draws = outcome.draws.points if whole else evidence.full_draws()
    starts = evidence.main.null_draws(256, rng)
    # Thinned, to be at least as independent as draws by NUTS.
    null = Posterior(problem.model.null_density, starts).sampled(16_000, rng).draws[:, ::4]
    above, below = (
        in_r_twice(problem.model.null_density, null),
        in_r_twice(box.restrict(problem.joint), box.unconstrain(draws)),
    )
    log_bf01 = above[:, 0] - below[:, 0] + evidence.m1.integrand.log_divisor.value
    return np.c_[log_bf01, above[:, 1] + below[:, 1], np.maximum(above[:, 2], below[:, 2])]


def savage_dickey(case: Case, trace: Any, prior: Any) -> float:
    name, null = case.hypothesis["var_names"], case.hypothesis.get("null", 0)
    both = as_tree(trace).copy()
    both["prior"] = as_tree(prior)["prior"]
    both = both.sel(case.hypothesis.get("coords", {}))
    with np.errstate(all="ignore"):
        found = az.bayes_factor(both, name, ref_vals=null)
        return float(np.log(found[name].sel(bf_type="BF01").item()))


def smc(case: Case, seed: int) -> float:
    name = case.hypothesis["var_names"]
    null = np.full(case.model.eval_rv_shapes()[name], float(case.hypothesis.get("null", 0)))

    def log_marginal(model: pm.Model) -> float:
        if not model.free_RVs:
            return float(model.compile_logp()({}))
        trace = pm.sample_smc(
            model=model,
            chains=2,
            cores=1,
            random_seed=seed,
            progressbar=False,
            compute_convergence_checks=False,
        )
        stages = np.hstack(trace["sample_stats"]["log_marginal_likelihood"].values.ravel()).astype(
            float
        )
        return float(np.nanmean(stages))

    return log_marginal(pm.do(case.model, {name: null})) - log_marginal(case.model)


def measured(call: Any, with_memory: bool) -> tuple[Any, float, float]:
    return *timed(call), peak_megabytes(call) if with_memory else np.nan


def one_run(case: Case, seed: int, first: bool, traced: bool, with_r: bool) -> np.ndarray:
    """(tool, [log BF01, seconds, megabytes])"""
    trace, asked = sample(case.model, seed), case.hypothesis
    options = {
        "model": case.model,
        "idata": trace,
        "mcse": None,
        "random_seed": seed,
        "progressbar": False,
    }
    result, *cost = measured(partial(ndc.hypothesis, **asked, **options), traced)
    found = [(result.log_bf01, *cost), *(bridgesampling(result, seed) if with_r else [NOTHING] * 2)]
    if result.nu == 1 and "alternative" not in asked:
        prior = pm.sample_prior_predictive(
            4000, model=case.model, var_names=[asked["var_names"]], random_seed=seed
        )
        found.append(measured(partial(savage_dickey, case, trace, prior), traced))
    else:
        found.append(NOTHING)
    whole = (
        asked.keys() <= {"var_names", "null"}
        and case.model[asked["var_names"]] in case.model.free_RVs
    )
    small = result.details.outcome.draws.points.shape[2] < 200
    return np.array(
        [
            *found,
            measured(partial(smc, case, seed), traced) if first and whole and small else NOTHING,
        ]
    )


def run(seed: int) -> None:
    if not (with_r := has_r("bridgesampling")):
        print(
            "R's bridgesampling is not installed (Debian: r-cran-bridgesampling), so it is skipped."
        )
    header("case", *TOOLS, "ours / better R")
    ratios, costs = [], []
    for name, build in EVERY_CASE.items():
        case = build(seed=seed)
        if "log_bf01" not in (exact := case.exact()):
            continue
        real = name not in CASES
        runs = np.array(
            [one_run(case, seed + i, i == 0, real and i == 0, with_r) for i in range(RUNS)]
        )
        errors = np.sqrt(np.nanmean((runs[..., 0] - exact["log_bf01"]) ** 2, axis=0))
        ratios.append(errors[0] / np.nanmin(errors[1:3]))
        costs += [np.nanmedian(runs[..., 1:], axis=0)] * real
        row(name, *errors, ratios[-1])
    row("geometric mean", *[""] * len(TOOLS), geometric_mean(ratios))
    header("geometric mean over the real data sets", *TOOLS)
    for label, values in zip(("seconds", "peak MB"), np.reshape(costs, (-1, len(TOOLS), 2)).T):
        row(label, *map(geometric_mean, values))
