"""A result as text and as notebook HTML."""

from html import escape

import numpy as np
from scipy import special

from .numbers import Numbers

# Kass and Raftery (1995): where each grade begins, on twice the log of the evidence.
GRADES = {"weak": 0, "positive": 2, "strong": 6, "very strong": 10}
BASES = {
    "ndc": "neutral-data comparison",
    "bayes_factor": "Bayes factor",
    "mixed": "neutral-data comparison where the prior is vague",
    "unit_information": "Bayes factor under a unit-information prior",
}


def grade(log_evidence01: float) -> str:
    """Such as "strong for M1"."""
    if np.isnan(log_evidence01):
        return ""
    name = [name for name, start in GRADES.items() if 2 * abs(log_evidence01) >= start][-1]
    return f"{name} for {'M0' if log_evidence01 > 0 else 'M1'}"


def verdict(result: Numbers) -> str:
    if not result.reliable:
        return f"No reliable result: {result.diagnostics['failure']}"
    strength, favoured = grade(result.log_evidence01).split(" for ")
    return f"{strength.capitalize()} evidence for {favoured}, by the {BASES[result.basis]}."


def decimals(mcse: float) -> int:
    """The decimal place of the error's first digit."""
    return int(np.clip(-np.floor(np.log10(max(mcse, 1e-4))), 0, 4))


def with_error(value: float, mcse: float) -> str:
    places = decimals(mcse)
    return f"{value:.{places}f} ± {max(mcse, 10.0**-places):.{places}f}"


def from_log(log: float, digits: int) -> str:
    """exp(log), which may be beyond the range of a float."""
    if abs(log) < np.log(1e4):
        return np.format_float_positional(np.exp(log), digits, False, False, trim="-")
    exponent = int(np.floor(log / np.log(10)))
    mantissa, carry = f"{np.exp(log - exponent * np.log(10)):.{digits - 1}e}".split("e")
    return f"{mantissa}e{exponent + int(carry):+d}"


def _evidence(name: str, log01: float, mcse: float) -> str:
    if np.isnan(log01):
        return "undefined"
    if np.isinf(log01):
        return f"{name}01 = 0"
    ratio = f"{name}{'01' if log01 > 0 else '10'} = {from_log(abs(log01), max(2, decimals(mcse)))}"
    return f"{ratio}   (log {name}01 = {with_error(log01, mcse)})"


def _probability(log_odds: float, mcse: float) -> str:
    if np.isinf(log_odds):
        return "1" if log_odds > 0 else "0"
    places = int(np.clip(decimals(mcse), 2, 3))
    if abs(log_odds) < places * np.log(10):
        return f"{special.expit(log_odds):.{places}f}"
    return from_log(special.log_expit(log_odds), 2) if log_odds < 0 else f"> {1 - 10**-places}"


def _short(value: float) -> str:
    if not np.isfinite(value):
        return "unknown" if np.isnan(value) else "∞"
    return from_log(np.log(value), 3) if value < 1e3 or value > 1e7 else f"{value:,.0f}"


def _checks(result: Numbers) -> str:
    d = result.diagnostics
    overlap = f", overlap {d['overlap']:.2f}" if d["method"] == "two traces" else ""
    chains = f", R-hat {d['rhat']:.2f}, {d['divergences']} divergences{overlap}"
    return (
        f"{'passed' if result.reliable else 'FAILED'}: {d['method']}, {d['draws']:,} draws"
        f"{'' if d['method'] == 'importance sampling' else chains}"
    )


def _rows(result: Numbers) -> list[tuple[str, str]]:
    rows = [
        ("M0", result.null_hypothesis),
        ("M1", result.alt_hypothesis),
        ("Verdict", verdict(result)),
    ]
    if result.reliable:
        log_odds = np.log(result.prior_odds) + result.log_evidence01
        rows += [
            ("P(M0 | data)", _probability(log_odds, result.mcse)),
            ("P(M1 | data)", _probability(-log_odds, result.mcse)),
            *(
                [("Evidence", _evidence("E", result.log_other01, result.mcse))]
                if not np.isnan(result.log_other01)
                else []
            ),
            ("NDC", _evidence("NDC", result.log_ndc01, result.mcse)),
            ("Bayes factor", _evidence("BF", result.log_bf01, result.mcse)),
            ("Prior scale", f"τ = {_short(result.tau)}, n = {_short(result.n)}"),
        ]
    return [*rows, ("Checks", _checks(result)), *(("Note", note) for note in result.notes)]


def as_text(result: Numbers) -> str:
    return "\n".join(f"{label:<14}{text}" for label, text in _rows(result))


def as_html(result: Numbers) -> str:
    cell = 'style="text-align:left;white-space:pre-wrap"'
    # The classes keep MathJax from reading a label such as $x as mathematics.
    rows = "".join(
        f"<tr><th {cell}>{label}</th><td {cell}>{escape(text).replace('$', '&#36;')}</td></tr>"
        for label, text in _rows(result)
    )
    return f'<table class="tex2jax_ignore mathjax_ignore">{rows}</table>'
