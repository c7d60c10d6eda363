"""A result as text and as notebook HTML. Every ratio in it is of M1 to M0."""

from html import escape

import numpy as np

from . import phrases
from .numbers import Numbers
from .phrases import grade, with_error

BASES = {
    "ndc": "neutral-data comparison",
    "bayes_factor": "Bayes factor",
    "mixed": "neutral-data comparison where the prior is vague",
    "unit_information": "Bayes factor under a unit-information prior",
}
# M1 is warm and M0 is cool, in hues that colour-blind readers tell apart on light and on dark.
COLOURS = {"M1": "#d55e00", "M0": "#2b8ccb", "": "#888888"}
# Columns for a label.
INDENT = 14
# Estimates, and priors, that are shown.
MAX_SHOWN = 5


def verdict(result: Numbers) -> str:
    if not result.reliable:
        return f"No reliable result: {result.diagnostics['failure']}"
    strength, favoured = grade(result.log_evidence01).split(" for ")
    return f"{strength.capitalize()} evidence for {favoured}, by the {BASES[result.basis]}."


def _meaning(result: Numbers) -> str:
    """The verdict again, in the user's own terms."""
    log = result.log_evidence01
    if np.isinf(log):
        return f"The data rule out {result.null_hypothesis if log < 0 else result.alt_hypothesis}."
    favoured = result.null_hypothesis if log > 0 else result.alt_hypothesis
    size = phrases.ratio(abs(log), result.mcse)
    if size == "1":
        return "The data favour neither."
    weak = ", which is too little to decide" * grade(log).startswith("weak")
    return f"By {size} to 1{weak}, the data favour: {favoured}"


def _ratios(result: Numbers) -> list[tuple[str, str]]:
    other = result.basis not in ("ndc", "bayes_factor")
    logs = {
        ("Evidence", "E10"): result.log_other01 if other else np.nan,
        ("NDC", "NDC10"): result.log_ndc01,
        ("Bayes factor", "BF10"): result.log_bf01,
    }
    rows = []
    for (label, name), log in logs.items():
        if not np.isnan(log):
            text = f"{name} = {phrases.ratio(-log, result.mcse)}"
            error = f"; log {with_error(-log, result.mcse)}" if np.isfinite(log) else ""
            rows.append((label, f"{text} ({phrases.odds(log, result.mcse)}{error})"))
    return rows


def _probabilities(result: Numbers) -> str:
    log_odds = np.log(result.prior_odds) + result.log_evidence01
    null, alt = (phrases.probability(sign * log_odds, result.mcse) for sign in (1, -1))
    start = f"prior_odds = {result.prior_odds:.4g} (M0 to M1)"
    start = "even prior odds" if result.prior_odds == 1 else start
    return f"M0 {null}, M1 {alt}, from {start}"


def _checks(result: Numbers) -> str:
    d, state = result.diagnostics, "passed" if result.reliable else "FAILED"
    if not d["draws"]:
        return state
    chains = f", R-hat {d['rhat']:.2f}, {d['divergences']} divergences"
    weighted = d["method"] == "importance sampling"
    return f"{state}: {d['draws']:,} {'weighted draws' if weighted else f'draws{chains}'}"


def _findings(result: Numbers) -> list[tuple[str, str]]:
    rows = [*_ratios(result), ("Why the gap", "\n".join(phrases.difference(result, "your")))]
    if phrases.is_adjusted(result):
        rows.append(("Adjustment", f"NDC10 has been divided by gamma = {result.gamma:.4g}."))
    return [*rows, ("Probability", _probabilities(result))]


def _rows(result: Numbers) -> list[tuple[str, str]]:
    """All but the hypotheses and the verdict. A line with nothing to say is left out."""
    rows = [("Estimate", "\n".join(phrases.estimates(result, MAX_SHOWN)))]
    rows.append(("Prior", "\n".join(phrases.first_few(list(result.priors), MAX_SHOWN))))
    if result.reliable:
        rows += _findings(result)
        rows += [("Sample size", f"{phrases.short(result.n)} (effective)")] if result.n > 0 else []
    rows += [("Checks", _checks(result)), *(("Note", note) for note in result.notes)]
    return [(label, text) for label, text in rows if text]


def _hypotheses(result: Numbers) -> list[tuple[str, str]]:
    return [("M0", result.null_hypothesis), ("M1", result.alt_hypothesis)]


def _headline(result: Numbers) -> list[str]:
    return [verdict(result), _meaning(result)] if result.reliable else [verdict(result)]


def as_text(result: Numbers) -> str:
    rows = [*_hypotheses(result), ("Verdict", "\n".join(_headline(result))), *_rows(result)]
    gap = "\n" + " " * INDENT
    return "\n".join(f"{label:<{INDENT}}{gap.join(text.splitlines())}" for label, text in rows)


def _escaped(text: str) -> str:
    return escape(text).replace("$", "&#36;")


def as_html(result: Numbers) -> str:
    """It sets no colour of text, and only translucent backgrounds, so it suits any theme."""
    decided = result.reliable and not grade(result.log_evidence01).startswith("weak")
    colour = COLOURS[phrases.side(result.log_evidence01) if decided else ""]
    first, *rest = map(_escaped, _headline(result))
    box = f"border-left:5px solid {colour};background:{colour}26;padding:0.5em 0.8em"
    strong = f"font-size:{1.25 if result.reliable else 1}em;font-weight:bold"
    head = f'<div style="{box}"><div style="{strong}">{first}</div>{"".join(rest)}</div>'
    name = "white-space:nowrap;opacity:0.7"
    cell = "text-align:left;vertical-align:top;padding:0.2em 0.8em;border:none"
    rows = "".join(
        f'<tr style="background:none"><th style="{cell};{name}">{label}</th>'
        f'<td style="{cell};white-space:pre-wrap">{_escaped(text)}</td></tr>'
        for label, text in [*_hypotheses(result), *_rows(result)]
    )
    layout = "color:inherit;font-size:inherit;table-layout:auto;margin:0.4em 0 0 5px;border:none"
    # The classes keep MathJax from reading a label such as $x as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:56em">{head}'
        f'<table style="{layout}">{rows}</table></div>'
    )
