"""Pictures of a study: its evidence as the rows arrive, and its chances before it starts."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from .._errors import Refused
from .._report.axes import evidence_axis, position
from .._report.text import COLOURS
from .plan import share_error
from .plots import _axes, _check, _ink, _text, _title
from .settings import check_positive

# With more points than this, marks would hide the line.
MAX_MARKS = 40
# A gap at the start is named if it has this share of the axis, which its words need.
ROOM = 0.25
# Letters in a line that is as wide as the plot.
WIDTH = 64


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
    sizes, heights = table.index.to_numpy(), position(table["log_evidence01"])
    if not (known := np.isfinite(heights)).any():
        raise Refused("No point has an answer, so there is nothing to draw. See the table's notes.")
    ax = _axes(ax, 7, 4.2)
    limits = position(np.log([threshold, 1 / threshold]) if threshold else [])
    evidence_axis(ax, "y", np.r_[heights, limits])
    if {"null", "alt"} <= table.attrs.keys():  # which pandas may have dropped
        _title(ax, table.attrs["null"], table.attrs["alt"])
    # A point between two gaps has no line to show it.
    alone = ~(np.r_[False, known[:-1]] | np.r_[known[1:], False]) | (len(sizes) <= MAX_MARKS)
    ax.plot(sizes, heights, "o-", color=_ink(), markersize=3.5, markevery=alone.tolist())
    if (first := sizes[known][0]) > ROOM * sizes.max() and not known[0]:
        ax.annotate("no answer yet", (first / 2, 0), ha="center", va="bottom")
    for limit in limits:
        ax.axhline(limit, color=_ink(), linewidth=1, linestyle=":")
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
    ax, attrs = _axes(ax, 7, 4.2), table.attrs
    alt, null = (
        _text(f"{side}: {attrs[key]}" if key in attrs else side, WIDTH)
        for key, side in (("alt", "M1"), ("null", "M0"))
    )
    ratio = f"{attrs['threshold']:g} to 1 or more " if "threshold" in attrs else ""
    lines = {
        "for_alt": (f"{ratio}for {alt}", COLOURS["M1"], "o-"),
        "for_null": (f"{ratio}for {null}", COLOURS["M0"], "s-"),
        "undecided": ("undecided", COLOURS[""], "^:"),
    }
    for column, (label, colour, style) in lines.items():
        share, count = table[column].to_numpy(float), attrs.get("simulations")
        error = share_error(share, count) if count else table["mcse"].to_numpy(float)
        bars = np.minimum(2 * error, [share, 1 - share])
        ax.errorbar(table.index, share, bars, fmt=style, color=colour, elinewidth=0.8, label=label)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel="Rows in a study", ylabel="Share of studies", ylim=(-0.03, 1.03))
    if truth := attrs.get("truth"):
        ax.set_title(_text(f"If {truth}", WIDTH), fontsize="medium")
    ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(0, -0.16))
    return ax
