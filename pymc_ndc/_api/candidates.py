"""The terms that a selection may drop, and which of them need which."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import shortest_path

from .._errors import Refused, WrongType
from .._pymc.target import Part
from .request import items_of
from .user_model import UserModel

# Outside a batch, more terms than the first limit must be searched. Beyond the second, the search's
# guide has more coefficients than examples to learn them from.
MAX_ONE_BY_ONE, MAX_TERMS = 9, 200


class Candidates(NamedTuple):
    terms: list[Part]
    names: list[str]
    needs: np.ndarray  # as in `ModelSpace`
    tested: list[list[Part]]  # what is 0 without each term


def _terms(user: UserModel, parts: Sequence[Part], together: Any) -> list[Part]:
    if not np.iterable(together):
        raise WrongType(f"together must be a name or a list of names, not {together!r}.")
    together = user.names(together) if list(together) else []

    def is_factor(name: str) -> bool:
        node = user.graph.free.get(name)
        return name in together or bool(user.formula) or bool(node and node.kind == "zero sum")

    terms = [term for p in parts for term in ([p] if is_factor(p.name) else p.elements())]
    if len(terms) > MAX_TERMS:
        raise Refused(
            f"That is {len(terms)} terms, and the limit is {MAX_TERMS}. Narrow var_names."
        )
    rows = sum(map(np.size, user.graph.observations().values()))
    size = sum(len(term.labels) for term in terms)
    if len(terms) > MAX_ONE_BY_ONE and size >= rows and not user.graph.potentials:
        raise Refused(
            f"There are {size} coefficients and only {rows} rows, so the data do not identify the "
            "full model, against which a search weighs the sub-models. Fit a model with fewer "
            "predictors than rows."
        )
    return terms


def _stated(user: UserModel, terms: Sequence[Part], names: Sequence[str], needs: Any) -> np.ndarray:
    """A variable's name stands for all of its terms."""
    if not isinstance(needs, Mapping):
        raise WrongType(f"needs must map a term's name to the names that it needs, not {needs!r}.")

    def marked(name: Any) -> np.ndarray:
        text = user.meanings.spelt(str(getattr(name, "name", name)))
        ways = {text, user.prefix + text}
        found = np.array([bool(ways & {own, term.name}) for own, term in zip(names, terms)])
        if not found.any():
            raise Refused(f"needs names {text!r}, which is not one of the terms: {list(names)}.")
        return found

    matrix = np.zeros((len(terms), len(terms)), bool)
    for name, needed in needs.items():
        for other in items_of(needed):
            matrix |= np.outer(marked(name), marked(other))
    return matrix


def _transitive(needs: np.ndarray, names: Sequence[str]) -> np.ndarray:
    closed = np.isfinite(shortest_path(needs)) & ~np.eye(len(needs), dtype=bool)
    if (mutual := (closed & closed.T).any(axis=1)).any():
        raise Refused(
            f"{np.compress(mutual, names).tolist()} need each other. For terms that enter as one, "
            "make them one variable, and name it in together=."
        )
    return closed


def _tested(user: UserModel, term: Part, terms: Sequence[Part], needs: np.ndarray) -> list[Part]:
    """What is 0 without a term. Those that need it, which `needs` marks, are then out as well."""
    beside = [other.name for other, needing in zip(terms, needs) if needing and other.whole]
    parts = user.meanings.of(term.name, beside).parts if user.formula and term.whole else None
    return parts or [term]


def candidates(
    user: UserModel, var_names: Any, coords: Any, together: Any, stated: Any
) -> Candidates:
    hierarchy = user.formula.terms() if user.formula else {}
    for name in (
        hierarchy if var_names is None else hierarchy.keys() & map(str, items_of(var_names))
    ):
        user.meanings.terms.check(name)
    chosen = user.names(list(hierarchy) if var_names is None and hierarchy else var_names)
    terms = _terms(user, user.parts(chosen, coords, None), together)
    names = [
        t.name if len(t.labels) > 1 or (t.whole and t.name in hierarchy) else t.labels[0]
        for t in terms
    ]
    needs = np.array([[b.name in hierarchy.get(a.name, ()) for b in terms] for a in terms])
    if stated is not None:
        needs = _transitive(needs | _stated(user, terms, names, stated), names)
    tested = [_tested(user, term, terms, column) for term, column in zip(terms, needs.T)]
    return Candidates(terms, names, needs, tested)
