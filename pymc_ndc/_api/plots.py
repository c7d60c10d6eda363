"""Pictures of results. They draw evidence on the axis of `_report.axes`."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from .._errors import Refused, WrongType
from .._pymc.terms import COEFFICIENT
from .._report.axes import EVEN_UP_TO, LABEL, evidence_axis, position
from .._report.text import COLOURS
from .._result import Result
from .spectrum import spectrum as default_spectrum

# Orange and blue stand for the two sides. The NDC has the colour of the text.
FACTOR_COLOUR, OTHER_COLOUR = "#9467bd", "#009e73"
# Of the criteria's panel, as shares of the plot beside it: the gap before it, and its width.
PANEL_GAP, PANEL_WIDTH = 0.04, 0.42
LAYOUT_ROUNDS = 3


def _check(name: str, valid: bool, call: str) -> None:
    if not valid:
        raise WrongType(f"{name} must be what {call} returns.")


def _axes(ax: Axes | None, width: float, height: float) -> Axes:
    return ax or plt.subplots(figsize=(width, height), layout="constrained")[1]


def _text(label: Any, width: int) -> str:
    """A user's label: wrapped, and never read as mathematics."""
    return fill(str(label), width, max_lines=3, placeholder=" …").replace("$", r"\$")


def _ink() -> Any:
    return plt.rcParams["text.color"]


def _title(ax: Axes, null: str, alt: str, pad: float | None = None) -> None:
    lines = f"{_text(f'M0: {null}', 70)}\n{_text(f'M1: {alt}', 70)}"
    ax.set_title(lines, fontsize="medium", loc="center", pad=pad)


def _criteria_panel(ax: Axes, marks: pd.Series, every: np.ndarray, with_even: bool) -> None:
    """Criteria have no τ, so they get a panel with no horizontal scale. Names are moved apart."""
    figure: Any = ax.figure.figure
    if (engine := figure.get_layout_engine()) is None:
        # Nothing else will make room for it, and for the bands' names.
        left, bottom, width, height = ax.get_position().bounds
        ax.set_position((left, bottom, width / (1 + 2 * PANEL_WIDTH), height))
    panel = ax.inset_axes((1 + PANEL_GAP, 0, PANEL_WIDTH, 1), xlim=(0, 1), xticks=[])
    evidence_axis(panel, "y", every, "", with_even)
    panel.tick_params(labelleft=False)
    panel.set_xlabel("Other criteria,\nwhich have no τ")
    marks = marks.sort_values()
    panel.hlines(marks, 0, 0.14, color=OTHER_COLOUR, linewidth=2)
    to_axes = panel.transData + panel.transAxes.inverted()
    heights = to_axes.transform(np.c_[np.zeros(len(marks)), marks])[:, 1]
    gaps = 0.052 * np.arange(len(marks))
    pushed = np.maximum.accumulate(heights - gaps)
    pushed = np.clip(pushed - np.mean(pushed + gaps - heights), 0.03, 0.97 - gaps[-1]) + gaps
    for name, value, height in zip(marks.index, marks, pushed):
        panel.annotate(
            _text("BIC" if name == "bic" else str(name).replace("_", " "), 20),
            (0.14, value),
            (0.25, height),
            textcoords="axes fraction",
            fontsize="small",
            va="center",
            arrowprops={"arrowstyle": "-", "color": "0.6", "linewidth": 0.6, "relpos": (0, 0.5)},
        )
    # The panel shrinks as room is made for it, so a layout takes some rounds to settle.
    for _ in range(LAYOUT_ROUNDS if engine else 0):
        engine.execute(figure)


def _marks(criteria: Any) -> pd.Series:
    """The positions of those criteria that the curves do not already show."""
    logs = criteria["log_evidence01"] if isinstance(criteria, pd.DataFrame) else criteria
    logs = pd.Series(logs, dtype=float).drop(["ndc", "bayes_factor"], errors="ignore")
    logs = logs[np.isfinite(logs)]
    return pd.Series(position(logs), logs.index)


def plot_spectrum(
    spectrum: xr.Dataset | Result, criteria: Any = None, *, ax: Axes | None = None
) -> Axes:
    """The NDC and the Bayes factor against the prior's scale, with ribbons of two errors.

    Parameters
    ----------
    spectrum : Dataset or Result
        From `spectrum`. For a result, its default spectrum is computed.
    criteria : DataFrame or dict
        From `criteria`, or names with values of log evidence for M0. They have no τ, and are
        drawn in a panel at the right.
    ax : Axes

    Examples
    --------
    >>> ax = ndc.plot_spectrum(ndc.spectrum(result), ndc.criteria(result, ["bic", "limit"]))
    """
    if isinstance(spectrum, Result):
        spectrum = default_spectrum(spectrum)
    _check("spectrum", isinstance(spectrum, xr.Dataset) and "tau" in spectrum, "spectrum")
    _check("criteria", isinstance(criteria, pd.DataFrame | pd.Series | Mapping | None), "criteria")
    marks, curve = _marks(criteria), spectrum.sortby("tau")
    ax = _axes(ax, 9 if len(marks) else 7, 4.4)
    tau, error = curve["tau"].values, np.abs(position(2 * curve["mcse"]))
    lines = {"NDC": position(curve["log_ndc01"]), "Bayes factor": position(curve["log_bf01"])}
    for (name, y), colour, marker in zip(lines.items(), (_ink(), FACTOR_COLOUR), ("", "o")):
        ax.plot(tau, y, color=colour, marker=marker, markersize=3.5, label=name)
        ax.fill_between(tau, y - error, y + error, color=colour, alpha=0.25, linewidth=0)
    own = curve.attrs.get("own_tau", np.nan)
    if tau[0] * 0.999 <= own <= tau[-1] * 1.001:
        ax.axvline(own, color="0.45", linestyle=":", linewidth=1.4, label="Your prior")
    ax.set(xscale="log", xlabel="The prior's width τ (1 is one observation's worth)")
    every = np.concatenate([*lines.values(), marks.to_numpy()])
    # A curve that is overwhelming throughout is drawn at its own level, to show its shape.
    with_even = not np.all(np.abs(every[np.isfinite(every)]) > EVEN_UP_TO)
    evidence_axis(ax, "y", every, with_even=with_even, names=not len(marks))
    if len(marks):
        _criteria_panel(ax, marks, every, with_even)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}"))
    if "null_hypothesis" in curve.attrs:
        _title(ax, curve.attrs["null_hypothesis"], curve.attrs["alt_hypothesis"])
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
    ax = _axes(ax, 7, 4.2)
    samples = [position(conditional[k].values.ravel()) for k in ("null", "alt")]
    samples = [x[np.isfinite(x)] for x in samples]
    name = "NDC" if conditional.attrs["quantity"] == "log_ndc01" else "Bayes factor"
    overall = float(position(getattr(result, conditional.attrs["quantity"])))
    ranges = np.r_[np.ravel([np.quantile(x, [0.005, 0.995]) for x in samples]), overall]
    label = f"{LABEL}: the {name} with the other parameters held at one draw"
    evidence_axis(ax, "x", ranges, label, with_even=False)
    # The bins are even on the axis, whatever its scale.
    scale = ax.xaxis.get_transform()
    first, last = scale.transform(np.array(ax.get_xlim()))
    edges = scale.inverted().transform(np.linspace(first, last, 68))
    shares = [np.histogram(x, edges)[0] / len(x) for x in samples]
    for share, side in zip(shares, ("M0", "M1")):
        label = f"Draws under {side}"
        ax.stairs(share, edges, fill=True, color=COLOURS[side], alpha=0.55, label=label)
    ax.axvline(overall, ymax=0.86, color=_ink(), linestyle="--", lw=1.2, label=f"Overall {name}")
    ax.set_ylabel(f"Share of draws (overlap {np.minimum(*shares).sum():.0%})")
    # The bands' names take two lines above the plot.
    _title(ax, result.null_hypothesis, result.alt_hypothesis, pad=30)
    ax.set_ylim(0, 1.2 * max(np.max(shares), 0.01))
    ax.legend(loc="upper center", ncols=3, frameon=False, fontsize="small")
    return ax


def _labelled_rows(ax: Axes | None, labels: Sequence[Any]) -> tuple[Axes, np.ndarray]:
    texts = [_text(label, 32) for label in labels]
    lines = max(text.count("\n") + 1 for text in texts)
    ax, rows = _axes(ax, 9, 1.9 + len(texts) * (0.12 + 0.17 * lines)), np.arange(len(texts))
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
    ndc, factor = position(summary["log_ndc01"]), position(summary["log_bf01"])
    # A table that 0.2.0 made has no column for the number behind its verdicts.
    named = summary["log_ndc01"].where(summary["basis"] == "ndc", summary["log_bf01"])
    verdict = position(summary.get("log_evidence01", named))
    ax.hlines(rows, factor, ndc, color="0.6", linewidth=0.8)
    style: Any = {"color": FACTOR_COLOUR, "markerfacecolor": "none", "markeredgewidth": 1.4}
    ax.plot(factor, rows, "o", label="Bayes factor, which depends\non the prior's width", **style)
    error = np.abs(position(2 * summary["mcse"]))
    # Where a verdict rests on another number, each row shows which.
    apart = (summary["basis"] != "ndc").to_numpy() & np.isfinite(verdict)
    label = "NDC" if apart.any() else "NDC, which gives the verdict"
    ax.errorbar(ndc, rows, xerr=error, fmt="o", color=_ink(), markersize=5, label=label)
    if apart.any():
        style |= {"color": OTHER_COLOUR, "markersize": 11}
        ax.plot(verdict, rows, "s", label="Verdict", **style)
    for row in rows[~np.isfinite(verdict)]:
        why = "no answer" if np.isnan(verdict[row]) else f"M{int(verdict[row] < 0)} is ruled out"
        ax.text(0, row, f" {why}", va="center", fontsize="small", color="0.45")
    label = f"{LABEL}\nM0 is what a row states, or that its quantity has the null value"
    evidence_axis(ax, "x", np.r_[ndc, factor, verdict], label)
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
    ax.set(xlim=(0, 1.09), xlabel="Probability of being in the model, given the data")
    ax.grid(False)
    return ax
