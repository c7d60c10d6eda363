"""Pictures of a study: its evidence as the rows arrive, and its chances before it starts."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from .._errors import Refused
from .._report.text import GRADES
from .plots import _axes, _check, _text
from .settings import check_positive

ALT_COLOUR, NULL_COLOUR = "C0", "C1"
# The log evidence up to which the axis is even: a ratio of 1,000, which is past the last grade.
EVEN_UP_TO = np.log(1e3)
# With evidence beyond this multiple of that, an even axis would hide the grades.
SQUEEZED_FROM = 2
# The least share of the axis that a label needs, and the most points that are drawn as marks.
LABEL_ROOM, MAX_MARKS = 0.045, 40


def _sides(table: pd.DataFrame) -> tuple[str, str]:
    """M1 and M0, in the user's words if the table still has them."""
    alt, null = (table.attrs.get(key) for key in ("alt", "null"))
    return _text(f"M1: {alt}" if alt else "M1", 32), _text(f"M0: {null}" if null else "M0", 32)


def _squeezed(logs: np.ndarray) -> np.ndarray:
    size = np.abs(logs) / EVEN_UP_TO
    return np.sign(logs) * EVEN_UP_TO * np.where(size > 1, 1 + np.log(np.fmax(size, 1)) / 2, size)


def _unsqueezed(y: np.ndarray) -> np.ndarray:
    size = np.abs(y) / EVEN_UP_TO
    return np.sign(y) * EVEN_UP_TO * np.where(size > 1, np.exp(2 * (size - 1)), size)


def _ratio(power: float) -> str:
    """Ten to a power, as the ratio for the side that it favours."""
    power = abs(power)
    return f"{10**power:,.0f}" if power < 5 else f"$10^{{{power:.0f}}}$"


def _ratio_axis(ax: Axes, logs: np.ndarray, sides: tuple[str, str]) -> None:
    """`logs` are of the evidence for M1. Each band is named for its grade and its side."""
    low, high = logs.min(initial=-np.log(30)), logs.max(initial=np.log(30))
    squeezed = max(-low, high) > SQUEEZED_FROM * EVEN_UP_TO
    forward, backward = (_squeezed, _unsqueezed) if squeezed else (np.asarray, np.asarray)
    ends = forward(np.array([low, high]))
    ends = ends + np.array([-0.06, 0.06]) * np.ptp(ends)
    low, high = backward(ends)
    ax.set_yscale("function", functions=(forward, backward))

    def height(log: float) -> float:
        return float((forward(np.array(log)) - ends[0]) / np.ptp(ends))

    far = np.outer(10.0 ** np.arange(1, 9), [1, 3]).ravel()
    ticks = [0.0]
    for power in [1, 2, 3, np.log10(3), np.log10(30), *([6, *far] if squeezed else [4, 5, 6])]:
        for log in (x for x in np.log(10) * np.array([power, -power]) if low < x < high):
            ticks += [log] * all(abs(height(log) - height(x)) > LABEL_ROOM for x in ticks)
    ax.set_yticks(ticks, [_ratio(log / np.log(10)) for log in ticks])
    starts = [start / 2 for start in GRADES.values()]
    for sign, side, colour in zip((1, -1), sides, (ALT_COLOUR, NULL_COLOUR)):
        for level, (name, start, stop) in enumerate(zip(GRADES, starts, [*starts[1:], np.inf])):
            a, b = np.clip([sign * start, sign * stop], low, high)
            ax.axhspan(a, b, color=colour, alpha=0.06 * level, linewidth=0, zorder=0)
            if abs(height(a) - height(b)) > 0.75 * LABEL_ROOM:
                at = 1.01, (height(a) + height(b)) / 2
                style = {"va": "center", "fontsize": "small", "color": "0.35"}
                ax.annotate(f"{name} for {side[:2]}", at, xycoords="axes fraction", **style)  # type: ignore[arg-type]
        corner, va = ((0.01, 0.985), "top") if sign > 0 else ((0.01, 0.015), "bottom")
        ax.annotate(f"Favours {side}", corner, xycoords="axes fraction", va=va, color=colour)
        if squeezed and low < sign * EVEN_UP_TO < high:
            ax.axhline(sign * EVEN_UP_TO, color="0.5", linewidth=0.8, linestyle=":")
    ax.axhline(0, color="0.4", linewidth=0.8, zorder=1)
    label = "Evidence ratio for the favoured side"
    ax.set(ylim=(low, high), ylabel=label + "\n(scale compressed beyond 1,000)" * bool(squeezed))
    ax.grid(False)


def plot_sequential(
    table: pd.DataFrame, threshold: float | None = None, *, ax: Axes | None = None
) -> Axes:
    """The evidence behind the verdict against the number of rows. Points with no answer are gaps.

    Parameters
    ----------
    table : DataFrame
        From `sequential`.
    threshold : float
        An evidence ratio to mark on both sides.
    ax : Axes

    Examples
    --------
    >>> path = ndc.sequential("beta[dose]", [30, 40], model=model, idata=idata, random_seed=1)
    >>> ax = ndc.plot_sequential(path, threshold=10)
    """
    valid = isinstance(table, pd.DataFrame) and "log_evidence01" in table
    _check("table", valid and table.index.name == "n", "sequential")
    if threshold is not None:
        check_positive("threshold", threshold)
    sizes, logs = table.index.to_numpy(), -table["log_evidence01"].to_numpy(float)
    if not (known := np.isfinite(logs)).any():
        raise Refused("No point has an answer, so there is nothing to draw. See the table's notes.")
    ax, limits = _axes(ax, 7, 4.2), np.log(threshold) * np.array([-1, 1]) if threshold else []
    _ratio_axis(ax, np.r_[logs[known], limits], _sides(table))
    # A point between two gaps has no line to show it.
    alone = ~(np.r_[False, known[:-1]] | np.r_[known[1:], False]) | (len(logs) <= MAX_MARKS)
    ax.plot(sizes, logs, "o-", color="0.15", markersize=3.5, markevery=alone.tolist())
    for limit in limits:
        ax.axhline(limit, color="0.3", linewidth=1, linestyle="--")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel="Rows of data", xlim=(0, 1.02 * sizes.max()))
    return ax


def plot_plan(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The shares of studies that reach the threshold against their size, with bars of two errors.

    Parameters
    ----------
    table : DataFrame
        From `plan`.
    ax : Axes

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Normal("mu", 0, 10), 1, observed=np.zeros(5))
    ...     table = ndc.plan("mu", {"mu": 0.5}, n=[20, 50], simulations=20, random_seed=1)
    >>> ax = ndc.plot_plan(table)
    """
    _check("table", isinstance(table, pd.DataFrame) and "for_alt" in table, "plan")
    ax, (alt, null), attrs = _axes(ax, 7, 4.2), _sides(table), table.attrs
    ratio = f"{attrs['threshold']:g} to 1 or more " if "threshold" in attrs else ""
    lines = {
        "for_alt": (f"{ratio}for {alt}", ALT_COLOUR, "o-"),
        "for_null": (f"{ratio}for {null}", NULL_COLOUR, "s-"),
        "undecided": ("undecided", "0.5", "^:"),
    }
    for column, (label, colour, style) in lines.items():
        share, error = table[column].to_numpy(float), 2 * table["mcse"].to_numpy(float)
        bars = np.minimum(error, [share, 1 - share])
        ax.errorbar(table.index, share, bars, fmt=style, color=colour, elinewidth=0.8, label=label)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel="Rows in a study", ylabel="Share of studies", ylim=(-0.03, 1.03))
    if truth := attrs.get("truth"):
        ax.set_title(_text(f"If {truth}", 70), fontsize="medium")
    ax.legend(frameon=False, fontsize="small")
    return ax
