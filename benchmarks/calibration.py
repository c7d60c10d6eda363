"""Is the stated error true, and is `prob_null` a probability?"""

import numpy as np
import pymc as pm

import pymc_ndc as ndc
from tests.reference.cases import CASES

from .cases import EVERY_CASE
from .measure import header, row, sample

SEEDS, DATA_SETS = 25, 1000


def standardised_errors(name: str, seed: int, **sampling: object) -> dict[str, float]:
    """True error over stated error, for each log that has an exact value. NaN if unreliable."""
    case = CASES[name](seed=seed)
    trace = sample(
        case.model, seed, nuts_sampler="nutpie", compute_convergence_checks=False, **sampling
    )
    result = ndc.hypothesis(
        **case.hypothesis, model=case.model, idata=trace, random_seed=seed, progressbar=False
    )
    exact = {key: value for key, value in case.exact().items() if key in ("log_bf01", "log_ndc01")}
    return {key: (getattr(result, key) - value) / result.mcse for key, value in exact.items()}


def predictions(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """`prob_null` for data from M0 or M1 at τ = 1, and whether each came from M0."""
    rng, n = np.random.default_rng(seed), 12
    with pm.Model() as model:
        sigma = pm.LogNormal("sigma", 0, 0.5)
        theta = ndc.UnitInformation("theta", 1 / sigma**2)
        pm.Normal("y", theta, sigma, observed=pm.Data("values", rng.normal(size=n)))
    from_null, sigmas = rng.uniform(size=count) < 0.5, rng.lognormal(0, 0.5, (count, 1))
    values = sigmas * (
        ~from_null[:, None] * rng.normal(size=(count, 1)) + rng.normal(size=(count, n))
    )
    table = ndc.for_each(
        [{"values": y} for y in values], "theta", model=model, random_seed=seed, progressbar=False
    )
    return table["prob_null"].to_numpy(), from_null


def run(seed: int) -> None:
    header("case", "runs", "within 2 errors", "largest, in errors", "unreliable")

    def line(label: str, errors: np.ndarray) -> None:
        row(
            label,
            len(errors),
            f"{np.mean(errors <= 2):.1%}",
            np.nanmax(errors),
            f"{np.isnan(errors).sum()}",
        )

    every = []
    for name in (name for name in EVERY_CASE if name in CASES):
        runs = [standardised_errors(name, seed + i) for i in range(SEEDS)]
        # The stated error is that of the less precise log, so it is that one that is judged.
        errors = np.abs([run.get("log_ndc01", run.get("log_bf01")) for run in runs])
        # With no nuisance parameter the estimate is a quadrature, and exact to rounding.
        every += [errors] * (name != "proportion")
        line(name, errors)
    line("all but proportion", np.concatenate(every or [[np.nan]]))
    header("`prob_null`", "data sets", "mean", "share from M0", "gap, in standard errors")
    chances, from_null = predictions(DATA_SETS, seed)
    for low, high in zip([0, 0.05, 0.25, 0.5, 0.7], [0.05, 0.25, 0.5, 0.7, 1]):
        inside = (low <= chances) & (chances < high)
        p, hits = chances[inside], from_null[inside]
        row(
            f"{low} to {high}",
            len(p),
            p.mean(),
            hits.mean(),
            (hits - p).sum() / np.sqrt((p * (1 - p)).sum()),
        )
