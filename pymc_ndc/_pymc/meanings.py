"""What a bare name asks about, where that is more than a variable's own elements."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

from .components import spread_of
from .formula_terms import FormulaTerms
from .graph import ModelGraph, Point
from .relations import MAX_TESTED
from .terms import Meaning, Terms

# What pm.gp calls the standard draws of a process, after the process's own name.
PROCESS_DRAWS = ("_rotated_", "_hsgp_coeffs")


def _pieces(text: str) -> list[str]:
    return sorted("".join(text.replace("`", "").split()).split(":"))


@dataclass(frozen=True)
class Meanings:
    """`points` gives two valid values of the free variables."""

    graph: ModelGraph
    formula: FormulaTerms | None
    points: Callable[[], tuple[Point, Point]]

    @cached_property
    def terms(self) -> Terms:
        return Terms(self.graph, self.formula.predictors if self.formula else {})

    def spelt(self, text: str) -> str:
        """The term that a text names as a formula might: (x | g), b:a for a:b, or g and C(g)."""
        if not self.formula or text in self.graph.model.named_vars:
            return text
        found = [name for name in self.formula.term_names() if _pieces(text) in self._ways(name)]
        return found[0] if len(found) == 1 else text

    def _ways(self, name: str) -> list[list[str]]:
        ways = [name, f"({name})"]
        if predictor := self.terms.predictors.get(name):
            keys = list(predictor.terms[name].codings)
            factors = (predictor.factors.get(key) for key in keys)
            bare = [
                min(f.variables) if f and not f.is_numeric and len(f.variables) == 1 else key
                for key, f in zip(keys, factors)
            ]
            wrapped = [(k, f"C({k})") if k in predictor.factors else (k,) for k in bare]
            ways += [predictor.prefix + ":".join(way) for way in product(*wrapped)]
        return list(map(_pieces, ways))

    def _is_process(self, name: str) -> bool:
        """Or other effects that are too many to test one by one."""
        graph = self.graph
        marks = tuple(name + mark for mark in PROCESS_DRAWS)
        if name not in graph.free:
            return any(key.startswith(marks) for key in graph.parents(graph.expression(name)))
        rows = {values.shape for values in graph.observations().values() if values.ndim == 1}
        joint = graph.free[name].family in ("MvNormal", "MvStudentT")
        return prod(shape := graph.shapes[name]) > MAX_TESTED or (joint and shape in rows)

    def of(self, name: str, beside: Collection[str] = (), signed: bool = False) -> Meaning:
        """The arguments are those of `Terms.meaning`."""
        if name in self.terms.predictors:
            return self.terms.meaning(name, beside, signed)
        if not (name in self.formula.term_names() if self.formula else self._is_process(name)):
            return Meaning(None)
        if parts := spread_of(self.graph, name, *self.points()):
            spreads = ", ".join(p.name if p.whole else ", ".join(p.labels) for p in parts)
            words = f"the term {name} is absent ({spreads} = 0)", f"the term {name} is present"
            return Meaning(parts, words)
        # With no spread that can be 0, a term is absent when its elements are.
        return Meaning(None)
