"""The axis on which every plot draws evidence.

Its coordinate is 2 log odds for M1, which is Kass and Raftery's scale. Its ticks are the ratios
that a result prints. Draw at `position(log_evidence01)`, and then call `evidence_axis`.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.scale import FuncScale
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from .phrases import GRADES, from_log
from .text import COLOURS

LABEL, COMPRESSED = "Evidence ratio, M1 to M0", "scale compressed"
# Three times where the last grade begins. With more evidence, an even scale would hide the grades.
EVEN_UP_TO = 30
# It stays even where the logs are all on one side, and within this factor of one another.
MAX_SPAN = 10
# Otherwise the scale is even only up to a ratio of 1000, which is well into the last grade.
BREAK = 2 * np.log(1000)
# Beyond the break, this much of the even scale's length multiplies the log of the ratio by e.
STRETCH = 3.0
# Enough to show that there is a second grade on each side; and room around a single value.
MARGIN, MIN_PADDING = 3.0, 0.05
SIDES = {1: "M1", -1: "M0"}
# The least distance between two ticks, and the room for one letter, as shares of each axis.
TICK_GAPS, LETTER = {"x": 0.085, "y": 0.06}, 0.0105
# Fewer decades than this may hold only one of the ratios 1, 2, 3 and 5.
FEW_ROUND = 0.6
# A line of small text takes this share of a vertical axis.
LINE = 0.04


def position(log_evidence01: Any) -> np.ndarray:
    return -2 * np.asarray(log_evidence01, float)


def _squeezed(x: Any) -> np.ndarray:
    beyond = np.maximum(np.abs(x) - BREAK, 0)
    return np.sign(x) * (np.minimum(np.abs(x), BREAK) + STRETCH * np.log1p(beyond / STRETCH))


def _unsqueezed(x: Any) -> np.ndarray:
    beyond = np.maximum(np.abs(x) - BREAK, 0)
    return np.sign(x) * (np.minimum(np.abs(x), BREAK) + STRETCH * np.expm1(beyond / STRETCH))


def _ratio(x: float, _: Any = None) -> str:
    text = from_log(abs(x) / 2, 4)
    if "e" in text:
        mantissa, exponent = text.split("e")
        factor = "" if float(mantissa) == 1 else rf"{float(mantissa):g}\times"
        return f"${factor}10^{{{'-' * bool(x < 0)}{int(exponent)}}}$"
    return f"1/{text}" if x < 0 and text != "1" else text


def _round_sizes(low: float, high: float) -> np.ndarray:
    """Round ratios between two above 1, the roundest first. All are log10s."""
    if high - low > 2:
        return np.array(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]).tick_values(low, high))
    base = np.floor(low)
    sizes = np.log10([1, 10, 100, 3, 30, 300, 2, 20, 5, 50])
    if high - low < FEW_ROUND:
        ends = 10 ** (np.array([low, high]) - base)
        finer = np.array(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(*ends))
        sizes = np.r_[sizes, np.log10(finer[finer >= 1])]
    return base + sizes


def _ticks(low: float, high: float, share: Any, gap: float, squeezed: bool) -> list[float]:
    """Round ratios, as far as there is room for them."""
    decade, wanted = 2 * np.log(10), [0.0]
    for sign in SIDES:
        near, far = np.maximum(np.sort([sign * low, sign * high]), 0) / decade
        if squeezed:
            powers = 10.0 ** np.arange(1, np.log10(far + 1) + 1)
            wanted += list(sign * decade * np.r_[3, 1, 2, powers, 3 * powers, 5])
        elif far > near:
            sizes = np.r_[_round_sizes(near, far), np.log10([3] * bool(far < 4))]
            wanted += list(sign * decade * sizes)
    kept: list[float] = []
    for x in (x for x in wanted if low <= x <= high):
        if all(abs(share(x) - share(other)) >= gap for other in kept):
            kept.append(x)
    return sorted(kept)


def _beside(ax: Axes, which: str, at: float, text: str, colour: str) -> None:
    """At the right of the plot, or above it."""
    xy, offset, ha, va = (
        ((1, at), (4, 0), "left", "center")
        if which == "y"
        else ((at, 1), (0, 3), "center", "bottom")
    )
    place: Any = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": ha, "va": va}
    ax.annotate(text, xy, offset, fontsize="small", color=colour, **place)


def _bands(ax: Axes, which: str, low: float, high: float, share: Any, names: bool) -> None:
    """Each grade of each side, named where there is room. A side is named even where not."""
    span, starts = ax.axhspan if which == "y" else ax.axvspan, list(GRADES.values())
    for sign, side in SIDES.items():
        named, colour = not names, COLOURS[side]
        for level, (grade, start, stop) in enumerate(zip(GRADES, starts, [*starts[1:], np.inf])):
            a, b = np.clip([sign * start, sign * stop], low, high)
            span(a, b, color=colour, alpha=0.03 + 0.055 * level, linewidth=0, zorder=0)
            text = f"{grade}{' ' if which == 'y' else chr(10)}for {side}"
            room = LINE if which == "y" else LETTER * max(map(len, text.splitlines()))
            if names and abs(share(b) - share(a)) > room:
                _beside(ax, which, (share(a) + share(b)) / 2, text, colour)
                named = True
        if not named and max(sign * low, sign * high) > 0:
            _beside(ax, which, float(sign > 0), f"for {side}", colour)


def _mark_break(ax: Axes, which: str, outwards: int) -> None:
    """A dashed line, with a label on its compressed side."""
    at, upright = outwards * BREAK, which == "y"
    (ax.axhline if upright else ax.axvline)(at, color="0.5", linestyle=(0, (4, 4)), linewidth=0.7)
    if upright:
        xy: Any
        xy, offset, coords = (0, at), (4, 2 * outwards), ("axes fraction", "data")
        style: Any = {"ha": "left", "va": "bottom" if outwards > 0 else "top"}
    else:
        xy, offset, coords = (at, 0), (2 * outwards, 4), ("data", "axes fraction")
        style = {"ha": "left" if outwards > 0 else "right", "va": "bottom", "rotation": 90}
    style |= {"xycoords": coords, "textcoords": "offset points", "fontsize": "x-small"}
    ax.annotate(COMPRESSED, xy, offset, color="0.45", **style)


def evidence_axis(
    ax: Axes,
    which: str,
    positions: Any,
    label: str = LABEL,
    with_even: bool = True,
    names: bool = True,
) -> None:
    """Make the "x" or the "y" axis one of evidence, with limits that take in these positions.

    `with_even` takes in even odds too. The bands' `names` go to the right, or above.
    """
    values, axis = np.asarray(positions, float), getattr(ax, f"{which}axis")
    values = values[np.isfinite(values)]
    values = np.r_[values, -MARGIN, MARGIN] if with_even or not len(values) else values
    low, high = values.min() - MIN_PADDING, values.max() + MIN_PADDING
    nearest, farthest = max(low, -high, 0), max(-low, high)
    if squeezed := farthest > max(EVEN_UP_TO, MAX_SPAN * nearest):
        ax.set(**{f"{which}scale": FuncScale(axis, (_squeezed, _unsqueezed))})
    scale = axis.get_transform()
    ends = scale.transform(np.array([low, high]))
    ends += np.array([-0.06, 0.06]) * np.ptp(ends)
    low, high = scale.inverted().transform(ends)

    def share(x: float) -> float:
        return float((scale.transform(np.array([x]))[0] - ends[0]) / np.ptp(ends))

    axis.set_ticks(_ticks(low, high, share, TICK_GAPS[which], squeezed))
    axis.set_major_formatter(FuncFormatter(_ratio))
    axis.set_minor_locator(NullLocator())
    _bands(ax, which, low, high, share, names)
    (ax.axhline if which == "y" else ax.axvline)(0, color="0.4", linewidth=0.8, zorder=1)
    breaks = [sign for sign in SIDES if squeezed and low < sign * BREAK < high]
    for sign in breaks:
        _mark_break(ax, which, sign)
    label += f" ({COMPRESSED})" * bool(label and squeezed and not breaks)
    ax.set(**{f"{which}lim": (low, high), f"{which}label": label})
    ax.grid(False)
