"""Bambi models of real factorial data, with vague priors and traces that need no compiling."""

from functools import cache

import bambi as bmb
import numpy as np
import pandas as pd
from scipy import special, stats

from ..helpers import QUIET, posterior_trace

VAGUE, SIGMA_SD = 3000.0, 10.0
# R's ToothGrowth (Crampton 1947), by supplement and dose.
LENGTHS = {
    ("VC", "0.5"): [4.2, 11.5, 7.3, 5.8, 6.4, 10, 11.2, 11.2, 5.2, 7],
    ("VC", "1"): [16.5, 16.5, 15.2, 17.3, 22.5, 17.3, 13.6, 14.5, 18.8, 15.5],
    ("VC", "2"): [23.6, 18.5, 33.9, 25.5, 26.4, 32.5, 26.7, 21.5, 23.3, 29.5],
    ("OJ", "0.5"): [15.2, 21.5, 17.6, 9.7, 14.5, 10, 8.2, 9.4, 16.5, 9.7],
    ("OJ", "1"): [19.7, 23.3, 23.6, 26.4, 20, 25.2, 25.8, 21.2, 14.5, 27.3],
    ("OJ", "2"): [25.5, 26.4, 22.4, 24.5, 24.8, 30.9, 26.4, 27.3, 29.4, 23],
}
TEETH = pd.DataFrame(
    [(y, *cell) for cell, ys in LENGTHS.items() for y in ys], columns=["y", "supp", "dose"]
)
# R's mtcars (Henderson and Velleman 1981).
MPG = """21 21 22.8 21.4 18.7 18.1 14.3 24.4 22.8 19.2 17.8 16.4 17.3 15.2 10.4 10.4 14.7 32.4 30.4
33.9 21.5 15.5 15.2 13.3 19.2 27.3 26 30.4 15.8 19.7 15 21.4"""
WEIGHTS = """2.62 2.875 2.32 3.215 3.44 3.46 3.57 3.19 3.15 3.44 3.44 4.07 3.73 3.78 5.25 5.424
5.345 2.2 1.615 1.835 2.465 3.52 3.435 3.84 3.845 1.935 2.14 1.513 3.17 2.77 3.57 2.78"""
CARS = pd.DataFrame(
    {
        "y": np.array(MPG.split(), float),
        "wt": np.array(WEIGHTS.split(), float),
        "cyl": list(map(int, "66468684466888888444488884448684")),
        "am": list(map(int, "11100000000000000111000001111111")),
    }
)
DATA = {
    "balanced": TEETH,
    "reversed": TEETH.assign(dose=pd.Categorical(TEETH["dose"], ["2", "1", "0.5"], ordered=True)),
    "unbalanced": TEETH.drop([*range(6), 10, 11, 40, *range(50, 57)]),
    "empty cell": TEETH.drop(range(20, 30)).assign(z=np.sin(np.arange(50)), one="only"),
    "cars": CARS,
}


def vague_model(formula, data):
    vague = bmb.Prior("Normal", mu=0, sigma=VAGUE)
    priors = {"common": vague, "sigma": bmb.Prior("HalfNormal", sigma=SIGMA_SD)}
    intercept = {} if "0 +" in formula else {"Intercept": vague}
    return bmb.Model(formula, data, priors=priors | intercept)


def with_trace(model):
    """The arguments of a call."""
    model.build()
    return {"model": model, "idata": posterior_trace(model.backend.model), **QUIET}


@cache
def fitted(formula, data="balanced"):
    return with_trace(vague_model(formula, DATA[data]))


def cells(data):
    """A column for each cell: OJ's doses, then VC's."""
    codes = 3 * (data["supp"] == "VC") + data["dose"].map({"0.5": 0, "1": 1, "2": 2}).astype(int)
    return np.eye(6)[codes.to_numpy()]


def split(design, rows):
    """The same model, as columns for the contrasts in `rows` and columns for all else."""
    rows = np.atleast_2d(rows)
    columns = design @ np.linalg.inv(np.vstack([rows, np.linalg.svd(rows)[2][len(rows) :]]))
    return columns[:, : len(rows)], columns[:, len(rows) :]


def log_bf01(y, design, rows):
    """Savage and Dickey's ratio for contrasts of coefficients that have the vague prior."""
    logs, heights, rows = [], [], np.atleast_2d(rows)
    for sigma in np.linspace(1, 12, 400):
        precision = design.T @ design / sigma**2 + np.eye(design.shape[1]) / VAGUE**2
        mean = np.linalg.solve(precision, design.T @ y / sigma**2)
        log = stats.norm.logpdf(y, design @ mean, sigma).sum() - mean @ mean / VAGUE**2 / 2
        logs.append(log - np.linalg.slogdet(precision)[1] / 2 - (sigma / SIGMA_SD) ** 2 / 2)
        spread = rows @ np.linalg.solve(precision, rows.T)
        heights.append(stats.multivariate_normal.logpdf(rows @ mean, cov=spread))
    prior = stats.multivariate_normal.logpdf(0 * rows[:, 0], cov=VAGUE**2 * rows @ rows.T)
    return special.logsumexp(np.add(logs, heights)) - special.logsumexp(logs) - prior
