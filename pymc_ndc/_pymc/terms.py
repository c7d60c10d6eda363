"""What the name of a formula's term means: some contrasts of its coefficients, and their words."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from .._errors import Refused
from .graph import ModelGraph
from .predictor import Predictor
from .target import Part, Pattern, axes_of

TRENDS = ("linear", "quadratic", "cubic")
# How the note on a coefficient that is not its term's main effect begins.
COEFFICIENT = "Not a main effect:"


class Meaning(NamedTuple):
    """`parts` is None for the variable itself. `words` are those of M0 and of M1, if it has any."""

    parts: list[Part] | None
    words: tuple[str, str] | None = None
    patterns: tuple[Pattern, ...] = ()


def response_labels(graph: ModelGraph, predictor: Predictor) -> list[str]:
    """Of the columns of a response that has a coefficient for each, or else one empty label."""
    name, term = next((k, t) for k, t in predictor.terms.items() if t.columns.size)
    if term.held:
        return [""]
    [shape] = [graph.shapes[name]] if name in graph.free else [graph.expression(name).type.shape]
    axes = list(axes_of(graph, name, shape).values())
    own = term.columns.shape[1] > 1 or (axes and graph.dims(name)[0] == f"{name}_dim")
    return [", ".join(map(str, cell)) for cell in product(*axes[bool(own) :])]


def _coefficients(graph: ModelGraph, predictor: Predictor, name: str) -> Any:
    held = predictor.terms[name].held
    return graph.expression(held.name)[held.positions] if held else graph.expression(name)


def contrast_part(
    graph: ModelGraph, predictor: Predictor, weights: np.ndarray, labels: list[str]
) -> Part:
    """An element for each row of `weights` and, within it, for each column of the response."""
    blocks = {name: weights[:, span] for name, span in predictor.spans.items()}
    blocks = {name: block for name, block in blocks.items() if block.any()}
    values = sum(
        pt.dot(block, _coefficients(graph, predictor, name).reshape((block.shape[1], -1)))
        for name, block in blocks.items()
    )
    flat = all(name in graph.free or predictor.terms[name].held for name in blocks)
    positions, null = np.arange(len(labels)), np.zeros(len(labels))
    return Part("", positions, labels, null, False, values, "flat" if flat else "unknown")


def check_levels(predictor: Predictor, names: Collection[str]) -> None:
    for name in names:
        if (factor := predictor.factors.get(name)) and len(factor.levels) < 2:
            raise Refused(
                f"{name!r} has only one level in the data, {factor.levels[0]!r}, so there is "
                "nothing to compare. Drop it from the formula."
            )


def inestimable(label: str, cell: str | None) -> Refused:
    if cell:
        return Refused(
            f"{label} cannot be estimated: there are no data with {cell}. Drop the interaction or "
            "one of those levels, or compare the cells that have data with ndc.contrasts and by=."
        )
    return Refused(
        f"The data cannot identify {label}: it is confounded with other terms. Drop one of those "
        "from the formula."
    )


def _context(predictor: Predictor, names: Sequence[str]) -> str:
    others = predictor.partners(names)
    factors = [key for key in others if key in predictor.factors]
    held = [x for key in others if key not in factors for x in predictor.covariates[key].at]
    averaged = f", averaged over {' and '.join(factors)}" * bool(factors)
    return averaged + f", at the mean of {' and '.join(dict.fromkeys(held))}" * bool(held)


def _phrase(predictor: Predictor, names: Sequence[str]) -> str:
    name, factor = predictor.prefix + ":".join(names), predictor.factors.get(names[0])
    if len(names) > 1:
        return f"{name} interaction"
    if factor and not factor.is_numeric:
        return f"difference between the levels of {name}"
    return f"effect of {name}"


def _labels(predictor: Predictor, names: Sequence[str], responses: list[str]) -> list[str]:
    """Each says which way round its differences are."""
    axes = []
    for name in names:
        if (factor := predictor.factors.get(name)) and not factor.is_numeric:
            levels = factor.levels
            axes.append([f"{levels[i]} - {levels[factor.reference]}" for i in factor.others])
        else:
            count = 1 if factor else predictor.covariates[name].columns.shape[1]
            axes.append([f"column {i}" for i in range(count)] if count > 1 else ["slope"])
    title, context = predictor.prefix + ":".join(names), _context(predictor, names)
    return [
        f"{title} ({' by '.join(cell)}{f', for {response}' * bool(response)}{context})"
        for *cell, response in product(*axes, responses)
    ]


def _patterns(predictor: Predictor, name: str) -> list[Pattern]:
    """Simple shapes that a main effect may have, in the rows of `predictor.effect`."""
    if factor := predictor.factors.get(name):
        rows, title = factor.differences, predictor.prefix + name
        cure = f'Compare the levels with ndc.contrasts("{title}").'
        slope = f"To test that alone, fit {name} as a number."
        return [
            Pattern(rows @ np.arange(len(factor.levels)), f"the trend over {name}'s levels", slope),
            *(
                Pattern(row, f"the difference of {name} = {level} from the other levels", cure)
                for row, level in zip(rows.T, factor.levels)
            ),
        ]
    (x_name, *_), columns, x = predictor.covariates[name]
    if x is None:
        return []
    powers = np.vander((x - x.mean()) / x.std(), len(TRENDS) + 1, increasing=True)
    shapes = np.linalg.lstsq(columns - columns.mean(axis=0), np.linalg.qr(powers)[0][:, 1:])[0]
    terms = [x_name, *(f"poly({x_name}, {degree})" for degree in range(2, len(TRENDS) + 1))]
    return [
        Pattern(shape, f"the {trend} trend in {x_name}", f"Fit {term} in its place, and test that.")
        for shape, trend, term in zip(shapes.T, TRENDS, terms)
    ]


@dataclass(frozen=True)
class Terms:
    """The common terms of a model, each with its predictor."""

    graph: ModelGraph
    predictors: dict[str, Predictor]

    def _weights(self, name: str) -> np.ndarray:
        predictor = self.predictors[name]
        return np.vstack([predictor.effect(names) for names in predictor.effects_of(name)])

    def check(self, name: str) -> None:
        check_levels(self.predictors[name], self.predictors[name].terms[name].codings)

    def is_own(self, name: str, beside: Collection[str] = ()) -> bool:
        """Whether it is absent just when its coefficients are 0, if those `beside` it are too."""
        predictor, weights = self.predictors[name], self._weights(name)
        others = [
            span
            for key, span in predictor.spans.items()
            if key != name and weights[:, span].any()
            if not (key in beside and self.is_own(key, set(beside) - {name}))
        ]
        return not others and len(weights) == predictor.terms[name].columns.shape[1]

    def _words(self, name: str) -> tuple[str, str]:
        predictor = self.predictors[name]
        effects, names = predictor.effects_of(name), list(predictor.terms[name].codings)
        phrases = [_phrase(predictor, effect) + _context(predictor, effect) for effect in effects]
        if len(effects) == 2 ** len(names) - 1 > 1:
            phrases = [f"difference between the cells of {name}{_context(predictor, names)}"]
        return "no " + "; and no ".join(phrases), "some " + "; or some ".join(phrases)

    def meaning(self, name: str, beside: Collection[str] = (), signed: bool = False) -> Meaning:
        """`beside` are the terms that are tested with it. A `signed` question needs a scale too."""
        predictor, weights = self.predictors[name], self._weights(name)
        effects, names = predictor.effects_of(name), list(predictor.terms[name].codings)
        self.check(name)
        responses, block = response_labels(self.graph, predictor), weights[:, predictor.spans[name]]
        single = len(weights) * len(responses) == 1
        own = self.is_own(name, () if signed else beside)
        own &= not (signed and single and not np.allclose(block, 1))
        # Of a term's own coefficients, the test itself finds whether the priors identify them.
        cell = predictor.empty_cell(names)
        if (cell or not own) and not predictor.is_estimable(weights):
            raise inestimable(repr(name), cell)
        simple = len(names) == len(responses) == 1 and len(weights) > 1
        patterns = _patterns(predictor, names[0]) if simple else []
        labels = [label for effect in effects for label in _labels(predictor, effect, responses)]
        if held := predictor.terms[name].held:
            # Its coefficients are those contrasts, and their prior states its own scale.
            part = Part(held.name, held.positions, labels, np.zeros(len(labels)), False)
            return Meaning([part], self._words(name), tuple(patterns))
        if own:
            shapes = (p._replace(shape=np.linalg.lstsq(block, p.shape)[0]) for p in patterns)
            averaged = predictor.above(names) and self.is_own(name)
            return Meaning(None, self._words(name) if averaged else None, tuple(shapes))
        if signed and not single:
            raise Refused(
                f"The term {name!r} is {len(weights) * len(responses)} contrasts, so it has no one "
                "sign or size for null=, alternative= or rope= to act on. Pass them to "
                "ndc.contrasts, or name a coefficient by its label."
            )
        part = contrast_part(self.graph, predictor, weights, labels)
        return Meaning([part], self._words(name), tuple(patterns))

    def _caveat(self, name: str) -> str:
        predictor, places = self.predictors[name], {}
        names = list(predictor.terms[name].codings)
        for above in predictor.above(names):
            for key, coding in predictor.terms[above].codings.items():
                factor = predictor.factors.get(key)
                if not factor or factor.is_numeric:
                    places[key] = "0"
                elif not coding[factor.reference].any():
                    places[key] = factor.levels[factor.reference]
        where = " and ".join(f"{key} = {at}" for key, at in places.items() if key not in names)
        what = f"holds only where {where}" if where else "depends on the coding"
        if len(self._weights(name)) < predictor.terms[name].columns.shape[1]:
            what = "includes the overall mean"
        return (
            f"{COEFFICIENT} a coefficient of {name} {what}. For the term, use ndc.anova or "
            f'ndc.hypothesis("{name}").'
        )

    def caveats(self, read: Collection[str], in_text: bool) -> list[str]:
        """For the variables that a question `read`s, whose coefficients could pass for their terms.

        One that reads the interactions too has allowed for them. A text says what it asks of means.
        """
        notes = []
        for name in (name for name in self.predictors if name in read):
            above = self.predictors[name].above(list(self.predictors[name].terms[name].codings))
            if not (self.is_own(name) or set(above) & set(read) or (in_text and not above)):
                notes.append(self._caveat(name))
        return notes
