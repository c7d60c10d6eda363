"""Pictures of results. Evidence is drawn as 2 log odds for M1, on Kass and Raftery's scale."""

from collections.abc import Mapping, Sequence
from functools import partial
from textwrap import fill
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.scale import SymmetricalLogScale
from matplotlib.ticker import FuncFormatter, NullLocator

from .._errors import Refused, WrongType
from .._pymc.terms import COEFFICIENT
from .._report.phrases import GRADES
from .._result import Result
from .spectrum import spectrum as default_spectrum

EVIDENCE = "Evidence for M1 (2 log odds)"
# Three times where the last grade begins. With more evidence, a linear axis would hide the grades.
LINEAR_UP_TO = 30
SYMLOG = partial(SymmetricalLogScale, linthresh=10, linscale=1.5)


def _check(name: str, valid: bool, call: str) -> None:
    if not valid:
        raise WrongType(f"{name} must be what {call} returns.")


def _axes(ax: Axes | None, width: float, height: float) -> Axes:
    return ax or plt.subplots(figsize=(width, height), layout="constrained")[1]


def _text(label: Any, width: int) -> str:
    """A user's label: wrapped, and never read as mathematics."""
    return fill(str(label), width, max_lines=3, placeholder=" …").replace("$", r"\$")


def _evidence_axis(ax: Axes, which: str, values: np.ndarray) -> None:
    """Limits that take in `values`, with the grades of evidence as bands."""
    values, axis = values[np.isfinite(values)], getattr(ax, f"{which}axis")
    # A curve that is overwhelming throughout is drawn at its own level, to show its shape.
    level_only = which == "y" and len(values) > 1 and values.min() > LINEAR_UP_TO
    low, high = (
        (values.min() - 1, values.max() + 1)
        if level_only
        else (values.min(initial=-2.5), values.max(initial=2.5))
    )
    if max(-low, high) > LINEAR_UP_TO and not level_only:
        # Overwhelming evidence would flatten the bands, so beyond them the scale is logarithmic.
        ax.set(**{f"{which}scale": SYMLOG(axis)})
        powers = 10.0 ** np.arange(2, np.log10(max(-low, high)) + 1)
        ticks = (
            np.r_[10, 30, powers] if len(powers) < 4 else np.r_[10, powers[:: 1 + len(powers) // 5]]
        )
        axis.set_ticks(np.r_[-ticks, -5, 0, 5, ticks])
        axis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}".replace("-", "−")))
        axis.set_minor_locator(NullLocator())
    scale = axis.get_transform()
    ends = scale.transform(np.array([low, high]))
    ends += np.array([-0.06, 0.06]) * np.ptp(ends)
    low, high = scale.inverted().transform(ends)
    span, line = (ax.axhspan, ax.axhline) if which == "y" else (ax.axvspan, ax.axvline)
    starts = list(GRADES.values())
    for level, (name, start, stop) in enumerate(zip(GRADES, starts, [*starts[1:], np.inf])):
        for sign in (1, -1):
            a, b = np.clip([sign * start, sign * stop], low, high)
            span(a, b, color="0.5", alpha=0.06 * level, linewidth=0, zorder=0)
            edges = scale.transform(np.array([a, b]))
            room = 0.05 if which == "y" else 0.0145 * len(name)
            if level and np.ptp(edges) > room * np.ptp(ends):
                _band_name(ax, which, (edges.mean() - ends[0]) / np.ptp(ends), name)
    line(0, color="0.4", linewidth=0.8, zorder=1)
    ax.set(**{f"{which}lim": (low, high), f"{which}label": EVIDENCE})
    ax.grid(False)


def _band_name(ax: Axes, which: str, position: float, name: str) -> None:
    at, offset, ha, va = (
        ((1, position), (4, 0), "left", "center")
        if which == "y"
        else ((position, 1), (0, 3), "center", "bottom")
    )
    place: Any = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": ha, "va": va}
    ax.annotate(name, at, offset, fontsize="small", color="0.35", **place)


def _marks(ax: Axes, values: pd.Series, x: float) -> None:
    """Criteria as marks at the right, with their names moved apart."""
    values = values.dropna().sort_values()
    ax.plot(np.full(len(values), x), values, "*", color="C2", markersize=8)
    to_axes = ax.transData + ax.transAxes.inverted()
    heights = to_axes.transform(np.c_[np.full(len(values), x), values])[:, 1]
    gaps = 0.052 * np.arange(len(values))
    pushed = np.maximum.accumulate(heights - gaps)
    pushed = np.clip(pushed - np.mean(pushed + gaps - heights), 0.03, 0.97 - gaps[-1]) + gaps
    for name, value, height in zip(values.index, values, pushed):
        ax.annotate(
            _text("BIC" if name == "bic" else str(name).replace("_", " "), 24),
            (x, value),
            (0.755, height),
            textcoords="axes fraction",
            fontsize="small",
            va="center",
            arrowprops={"arrowstyle": "-", "color": "0.6", "linewidth": 0.6, "relpos": (0, 0.5)},
        )


def plot_spectrum(
    spectrum: xr.Dataset | Result, criteria: Any = None, *, ax: Axes | None = None
) -> Axes:
    """The NDC and the Bayes factor against the prior's scale, with ribbons of two errors.

    Parameters
    ----------
    spectrum : Dataset or Result
        From `spectrum`. For a result, its default spectrum is computed.
    criteria : DataFrame or dict
        From `criteria`, or names with values of log evidence for M0. They are drawn as marks.
    ax : Axes

    Examples
    --------
    >>> ax = ndc.plot_spectrum(ndc.spectrum(result), ndc.criteria(result, ["bic", "limit"]))
    """
    if isinstance(spectrum, Result):
        spectrum = default_spectrum(spectrum)
    _check("spectrum", isinstance(spectrum, xr.Dataset) and "tau" in spectrum, "spectrum")
    _check("criteria", isinstance(criteria, pd.DataFrame | pd.Series | Mapping | None), "criteria")
    ax, curve = _axes(ax, 7, 4.2), spectrum.sortby("tau")
    tau, error = curve["tau"].values, 4 * curve["mcse"].values
    lines = {"NDC": -2 * curve["log_ndc01"].values, "Bayes factor": -2 * curve["log_bf01"].values}
    for (name, y), colour, marker in zip(lines.items(), ("C0", "C1"), ("", "o")):
        ax.plot(tau, y, color=colour, marker=marker, markersize=3.5, label=name)
        ax.fill_between(tau, y - error, y + error, color=colour, alpha=0.25, linewidth=0)
    own = curve.attrs.get("own_tau", np.nan)
    if tau[0] * 0.999 <= own <= tau[-1] * 1.001:
        ax.axvline(own, color="0.3", linestyle=":", linewidth=1.2, label="Your prior")
    marks = pd.Series(dtype=float)
    if criteria is not None:
        marks = (
            criteria["log_evidence01"]
            if isinstance(criteria, pd.DataFrame)
            else pd.Series(criteria)
        )
        marks = -2 * marks.drop(["ndc", "bayes_factor"], errors="ignore").dropna()
    ax.set(xscale="log", xlabel="Prior scale τ (1 is unit information)")
    _evidence_axis(ax, "y", np.concatenate([*lines.values(), marks.to_numpy(float)]))
    if len(marks):
        width = max(tau[-1] / tau[0], 2)
        ax.set_xlim(tau[0] / width**0.03, tau[-1] * width**0.5)
        for minor in (False, True):
            ticks = ax.get_xticks(minor=minor)
            ax.set_xticks(
                ticks[(ticks >= ax.get_xlim()[0]) & (ticks <= tau[-1] * 1.01)], minor=minor
            )
        _marks(ax, marks, tau[-1] * width**0.06)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}"))
    if "null_hypothesis" in curve.attrs:
        ax.set_title(_text(f"M0: {curve.attrs['null_hypothesis']}", 70), fontsize="medium")
    ax.legend(frameon=False, fontsize="small")
    return ax


def plot_conditional(result: Result, *, ax: Axes | None = None) -> Axes:
    """The conditional NDC over each model's posterior of the nuisance parameters.

    Formula (14) averages these. Where the two hardly overlap, the evidence depends strongly on the
    nuisance parameters. The estimate itself is made in coordinates where they do overlap.

    Examples
    --------
    >>> ax = ndc.plot_conditional(result)
    """
    _check("result", isinstance(result, Result), "hypothesis or compare")
    conditional = result.conditional
    if not conditional.data_vars:
        weighed = result.reliable and np.isfinite(result.log_evidence01)
        why = "It was weighed in several steps." if weighed else result.verdict
        raise Refused(f"This result has no conditional values. {why}")
    ax = _axes(ax, 6.5, 3.8)
    samples = [
        -2 * x[np.isfinite(x)] for x in (conditional[k].values.ravel() for k in ("null", "alt"))
    ]
    ranges = np.array([np.quantile(x, [0.005, 0.995]) for x in samples])
    low, high = ranges.min() - 0.05, ranges.max() + 0.05
    # Values that span orders of magnitude get bins, and an axis, that do too.
    wide = np.ptp(ranges, axis=1).min() < (high - low) / 15 and max(-low, high) > LINEAR_UP_TO
    if wide:
        ax.set_xscale(SYMLOG(ax.xaxis))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}".replace("-", "−")))
    scale = ax.xaxis.get_transform()
    first, last = scale.transform(np.array([low, high]))
    edges = scale.inverted().transform(np.linspace(first, last, 61))
    shares = [np.histogram(x, edges)[0] / len(x) for x in samples]
    for share, name, colour in zip(shares, ("M0", "M1"), ("C0", "C1")):
        ax.stairs(share, edges, fill=True, color=colour, alpha=0.45, label=f"Draws of {name}")
    name = "NDC" if conditional.attrs["quantity"] == "log_ndc01" else "Bayes factor"
    overall = -2 * getattr(result, conditional.attrs["quantity"])
    ax.axvline(
        overall, ymax=0.86, color="0.2", linestyle="--", linewidth=1.2, label=f"Overall {name}"
    )
    ax.set(xlabel=f"Conditional {name} for M1 (2 log odds)", ylabel="Share of draws")
    title = f"M0: {result.null_hypothesis} (overlap {np.minimum(*shares).sum():.0%})"
    ax.set_title(_text(title, 70), fontsize="medium")
    ax.set_ylim(0, 1.2 * max(np.max(shares), 0.01))
    ax.legend(loc="upper center", ncols=3, frameon=False, fontsize="small")
    return ax


def _labelled_rows(ax: Axes | None, labels: Sequence[Any]) -> tuple[Axes, np.ndarray]:
    texts = [_text(label, 32) for label in labels]
    lines = max(text.count("\n") + 1 for text in texts)
    ax, rows = _axes(ax, 8, 1.4 + len(texts) * (0.12 + 0.17 * lines)), np.arange(len(texts))
    ax.set_yticks(rows, texts)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    return ax, rows


def plot_summary(summary: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The NDC and the Bayes factor of each row of a table.

    It takes what `summary`, `anova`, `contrasts` or `for_each` returns.

    Examples
    --------
    >>> ax = ndc.plot_summary(ndc.summary(idata, model=model))
    """
    is_table = isinstance(summary, pd.DataFrame) and "log_ndc01" in summary
    _check("summary", is_table, "summary, anova, contrasts or for_each")
    # The picture has no notes, and a coefficient's name may be that of a main effect too.
    notes = summary.get("note", [""] * len(summary))
    marks = [" (coefficient)" * str(note).startswith(COEFFICIENT) for note in notes]
    ax, rows = _labelled_rows(ax, list(map("{}{}".format, summary.index, marks)))
    if summary.index.name is not None:
        ax.set_ylabel(_text(summary.index.name, 32))
    ndc, factor = (-2 * summary[column].to_numpy(float) for column in ("log_ndc01", "log_bf01"))
    ax.hlines(rows, factor, ndc, color="0.6", linewidth=0.8)
    ax.plot(factor, rows, "o", color="C1", markerfacecolor="none", label="Bayes factor")
    ax.errorbar(
        ndc, rows, xerr=4 * summary["mcse"].to_numpy(float), fmt="o", color="C0", label="NDC"
    )
    # Where the verdict rests on neither, its own number is shown too.
    other = summary["basis"].isin(["mixed", "unit_information"]).to_numpy()
    if other.any():
        evidence = -2 * summary["log_evidence01"].to_numpy(float)
        ax.plot(evidence[other], rows[other], "D", color="C2", label="Verdict")
    for row in rows[np.isnan(ndc) & np.isnan(factor)]:
        ax.text(0, row, " no answer", va="center", fontsize="small", color="0.35")
    _evidence_axis(ax, "x", np.r_[ndc, factor])
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return ax


def plot_inclusion(selection: Any, *, ax: Axes | None = None) -> Axes:
    """Each element's posterior probability of being in the model, from `select`.

    Examples
    --------
    >>> ax = ndc.plot_inclusion(ndc.select("beta", model=model, idata=idata))
    """
    _check("selection", hasattr(selection, "inclusion"), "select")
    table = selection.inclusion.sort_values("prob", ascending=False, kind="stable")
    ax, rows = _labelled_rows(ax, list(table.index))
    bars = ax.barh(rows, table["prob"], height=0.65, color="C0")
    ax.bar_label(bars, fmt="%.2f", padding=3, fontsize="small")
    ax.axvline(0.5, color="0.4", linestyle=":", linewidth=1, zorder=0)
    ax.set(xlim=(0, 1.09), xlabel="Posterior inclusion probability")
    ax.grid(False)
    return ax
