"""A result as a paragraph for a paper."""

import numpy as np

from . import phrases
from .numbers import Numbers
from .text import BASES, verdict

CITATION = (
    "Spitzner, D. J. (2014). Neutral-data comparisons defining a spectrum between Bayes factors "
    "and the Schwarz criterion. Technical report, University of Virginia."
)
UNITS = {
    "automatic": "The unit information was found automatically, which extends the published method",
    "n": "The unit information was the model's own over a stated sample size",
    "information": "The unit information was stated",
    "declared": "The unit information was declared in the prior",
    "neutral_data": "The NDC was calibrated by stated neutral data",
}
# Estimates, and priors, that a paragraph can hold.
MAX_LISTED = 12


def _ratio(name: str, log01: float, mcse: float) -> str:
    error = f" (log {name} = {phrases.with_error(-log01, mcse)})" if np.isfinite(log01) else ""
    return f"{name} = {phrases.ratio(-log01, mcse)}{error}"


def _evidence(result: Numbers) -> list[str]:
    log, mcse, basis = result.log_evidence01, result.mcse, result.basis
    strength, favoured = phrases.grade(log).split(" for ")
    name = {"ndc": "NDC10", "bayes_factor": "BF10"}.get(basis, "E10")
    source = " (NDC; Spitzner 2014)" if basis in ("ndc", "mixed") else ""
    sentences = [
        f"By the {BASES[basis]}{source}, the data gave {strength} evidence for {favoured} on the "
        f"scale of Kass and Raftery (1995): {_ratio(name, log, mcse)}.",
        "Ratios are of M1 to M0, logs are natural, and ± is the Monte Carlo standard error.",
    ]
    if basis != "ndc" and not np.isnan(result.log_ndc01):
        ndc = _ratio("NDC10", result.log_ndc01, mcse)
        sentences.append(f"The neutral-data comparison (NDC; Spitzner 2014) was {ndc}.")
    priors = "; ".join(phrases.first_few(list(result.priors), MAX_LISTED))
    under = f"the prior {priors}" if priors else "the model's prior"
    if np.isnan(result.log_bf01):
        sentences.append(f"There was no Bayes factor under {under}.")
    elif basis == "bayes_factor":
        sentences.append(f"The Bayes factor was found under {under}.")
    else:
        factor = _ratio("BF10", result.log_bf01, mcse)
        sentences.append(f"Under {under}, the Bayes factor was {factor}.")
    return [*sentences, *phrases.difference(result, "the")]


def _calibration(result: Numbers) -> str:
    if np.isnan(result.log_ndc01):
        return ""
    facts = [f"prior scale τ = {phrases.short(result.tau)}"] if 0 < result.tau < np.inf else []
    facts += [f"effective sample size n = {phrases.short(result.n)}"] if result.n > 0 else []
    facts += [f"NDC10 divided by γ = {result.gamma:.4g}"] if phrases.is_adjusted(result) else []
    opening = UNITS.get(result.unit, "The NDC was calibrated")
    return f"{opening} ({', '.join(facts)})." if facts else f"{opening}."


def _probability(result: Numbers) -> str:
    log_odds = np.log(result.prior_odds) + result.log_evidence01
    start = f"prior odds of {result.prior_odds:.4g} to 1 for M0"
    start = "even prior odds" if result.prior_odds == 1 else start
    found = phrases.probability(abs(log_odds), result.mcse)
    return f"From {start}, the posterior probability of {phrases.side(log_odds)} was {found}."


def paragraph(result: Numbers) -> str:
    sentences = [f"We tested M0 ({result.null_hypothesis}) against M1 ({result.alt_hypothesis})."]
    if not result.reliable:
        return f"{sentences[0]} {verdict(result)}"
    sentences += [*_evidence(result), _calibration(result), _probability(result)]
    if found := phrases.estimates(result, MAX_LISTED):
        sentences.append(
            "With neither hypothesis imposed, the posterior mean and central credible interval "
            f"were: {'; '.join(found)}."
        )
    sentences += [f"Notes: {' '.join(result.notes)}"] if result.notes else []
    sentences.append(f"The analysis used pymc-ndc. Reference: {CITATION}")
    return " ".join(filter(None, sentences))
