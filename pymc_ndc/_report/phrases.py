"""Numbers and findings in words, as the display, the report and the plots share them."""

import numpy as np
from scipy import special

from .numbers import INTERVAL, Numbers

# Kass and Raftery (1995): where each grade begins, on twice the log of the evidence.
GRADES = {"weak": 0, "positive": 2, "strong": 6, "very strong": 10}
# The NDC and the Bayes factor need no explaining if they are within this factor, and on one side.
ALIKE = 1.5
# A gap of so many Monte Carlo errors is not noise.
CLEAR = 3
# The prior's width explains their gap if it leaves less than this factor, or this share of its log.
LEFT_OVER, LEFT_OVER_SHARE = 2, 0.25


def side(log01: float) -> str:
    return "M0" if log01 > 0 else "M1"


def grade(log_evidence01: float) -> str:
    """Such as "strong for M1"."""
    if np.isnan(log_evidence01):
        return ""
    name = [name for name, start in GRADES.items() if 2 * abs(log_evidence01) >= start][-1]
    return f"{name} for {side(log_evidence01)}"


def decimals(mcse: float) -> int:
    """The decimal place of the error's first digit."""
    return int(np.clip(-np.floor(np.log10(max(mcse, 1e-4))), 0, 4))


def with_error(value: float, mcse: float) -> str:
    places = decimals(mcse)
    return f"{value:z.{places}f} ± {max(mcse, 10.0**-places):.{places}f}"


def from_log(log: float, digits: int) -> str:
    """exp(log), which may be beyond the range of a float."""
    if np.isinf(log):
        return "∞" if log > 0 else "0"
    if abs(log) < np.log(1e4):
        return np.format_float_positional(np.exp(log), digits, False, False, trim="-")
    exponent = int(np.floor(log / np.log(10)))
    mantissa, carry = f"{np.exp(log - exponent * np.log(10)):.{digits - 1}e}".split("e")
    return f"{mantissa}e{exponent + int(carry):+d}"


def ratio(log: float, mcse: float) -> str:
    """With the digits that its error supports, and no more than a reader can use."""
    return from_log(log, int(np.clip(decimals(mcse), 2, 3)))


def odds(log01: float, mcse: float) -> str:
    """Such as "19 to 1 for M1"."""
    if np.isinf(log01):
        return f"rules out {side(-log01)}"
    size = ratio(abs(log01), mcse)
    return "even" if size == "1" else f"{size} to 1 for {side(log01)}"


def probability(log_odds: float, mcse: float) -> str:
    if np.isinf(log_odds):
        return "1" if log_odds > 0 else "0"
    places = int(np.clip(decimals(mcse), 2, 3))
    if abs(log_odds) < places * np.log(10):
        return f"{special.expit(log_odds):.{places}f}"
    return from_log(special.log_expit(log_odds), 2) if log_odds < 0 else f"> {1 - 10**-places}"


def short(value: float) -> str:
    return from_log(np.log(value), 3) if value < 1e3 or value > 1e7 else f"{value:,.0f}"


def estimate(label: str, mean: float, lower: float, upper: float) -> str:
    """To two digits of half the interval's length, which is about what the draws support."""
    unit = int(np.floor(np.log10((upper - lower) / 2 or abs(upper) or 1))) - 1
    size = int(np.floor(np.log10(max(abs(lower), abs(upper)) or 1)))
    # Beyond these, a number would be mostly zeros.
    form = f"z.{max(-unit, 0)}f" if unit > -7 and size < 7 else f".{max(size - unit, 0)}e"
    middle, low, high = (format(round(x, -unit), form) for x in (mean, lower, upper))
    interval = f"{INTERVAL:.0%} interval {low} to {high}"
    if np.isnan(mean):
        return f"{label} has no stable mean ({interval})"
    return f"{label} = {middle} ({interval})"


def estimates(result: Numbers, most: int) -> list[str]:
    known = [row for row in result.estimates if np.isfinite(row[2:]).all()]
    return first_few([estimate(*row) for row in known], most)


def first_few(texts: list[str], most: int) -> list[str]:
    """One more is shown in place of a line that would only count it."""
    return texts if len(texts) <= most + 1 else [*texts[:most], f"and {len(texts) - most} more"]


def is_adjusted(result: Numbers) -> bool:
    """Whether γ acts. Neutral data take its place."""
    return result.gamma != 1 and result.unit != "neutral_data" and not np.isnan(result.log_ndc01)


def difference(result: Numbers, owner: str) -> list[str]:
    """Sentences on why the Bayes factor is not the NDC. The prior's `owner` is "your" or "the"."""
    # γ has a line of its own.
    gap = result.log_bf01 - result.log_ndc01 + np.log(result.gamma) * is_adjusted(result)
    opposed = result.log_bf01 * result.log_ndc01 < 0 and abs(gap) > CLEAR * result.mcse
    if not (np.isfinite(gap) and (opposed or abs(gap) > np.log(ALIKE))):
        return []
    # A factor near 1 needs another digit to be seen.
    prior, digits = f"{owner.capitalize()} prior", 2 if abs(gap) > np.log(ALIKE) else 3
    size, log_width = from_log(abs(gap), digits), np.log(result.width)
    if result.unit == "neutral_data":
        return [
            f"Under {owner} prior even the neutral data favour {side(gap)}, by {size} to 1.",
            "The Bayes factor includes that, and the NDC does not.",
        ]
    left_over = abs(gap - result.nu * log_width)
    if gap * log_width > 0 and left_over < max(np.log(LEFT_OVER), LEFT_OVER_SHARE * abs(gap)):
        each = f", on average over {result.nu} quantities" * (result.nu > 1)
        width = f"{from_log(abs(log_width), digits)} times {'wider' if gap > 0 else 'narrower'}"
        effect = "counts that width against M1" if gap > 0 else "keeps that knowledge"
        return [
            f"{prior} is {width} than one observation's worth{each}.",
            f"The Bayes factor {effect}, and the NDC does not.",
        ]
    return [
        f"{prior} puts {size} times {'less' if gap > 0 else 'more'} weight on M0 than a neutral "
        "one, of one observation's worth.",
        "The Bayes factor measures the change from the first, and the NDC from the second.",
    ]
