"""The differences between each two levels of a factor, or each two elements of a variable."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from math import comb, prod
from typing import NamedTuple

import numpy as np

from .._errors import Refused
from .predictor import Predictor
from .quantities import Quantities
from .target import MAX_SELECTED, Part, element_labels
from .terms import Terms, check_levels, contrast_part, inestimable, response_labels


class Pairs(NamedTuple):
    """Each difference by its label, or why there is none. A family compares so many `levels`."""

    parts: dict[str, Part | Refused]
    levels: int


def _check_count(levels: int, families: int) -> None:
    if (count := comb(levels, 2) * families) > MAX_SELECTED:
        raise Refused(f"That is {count} pairs, and the limit is {MAX_SELECTED}. Test fewer levels.")


def _factor(predictor: Predictor, name: str) -> str | None:
    """By its name in the formula, such as C(dose), or by that of its one variable."""
    if name in predictor.factors:
        return name
    return next((k for k, f in predictor.factors.items() if f.variables == {name}), None)


def _located(terms: Terms, name: str) -> tuple[Predictor, str] | None:
    """A factor of another parameter than the mean has that one's prefix, as in sigma_dose."""
    for predictor in terms.predictors.values():
        own = name.startswith(predictor.prefix) and name.removeprefix(predictor.prefix)
        if own and (key := _factor(predictor, own)):
            return predictor, key
        # An alias.
        codings = predictor.terms[name].codings if name in predictor.terms else {}
        if len(codings) == 1 and codings.keys() <= predictor.factors.keys():
            return predictor, next(iter(codings))
    return None


def _families(predictor: Predictor, key: str, by: Sequence[str]) -> Iterator[dict[str, int]]:
    keys = {}
    for name in by:
        if (found := _factor(predictor, name.removeprefix(predictor.prefix))) in (None, key):
            others = [k for k in predictor.factors if k != key]
            raise Refused(f"In by, {name!r} is not another factor of the formula: {others}.")
        keys[str(found)] = range(len(predictor.factors[str(found)].levels))
    _check_count(len(predictor.factors[key].levels), prod(map(len, keys.values())))
    return (dict(zip(keys, cell)) for cell in product(*keys.values()))


def factor_pairs(terms: Terms, name: str, by: Sequence[str]) -> Pairs:
    """Of marginal means, the earlier level less the later, as in emmeans."""
    if not (located := _located(terms, name)):
        valid = dict.fromkeys(p.prefix + k for p in terms.predictors.values() for k in p.factors)
        raise Refused(
            f"{name!r} is not a factor among the formula's common terms. Choose from {[*valid]}. "
            "To make a number a factor, write it in C()."
        )
    predictor, key = located
    check_levels(predictor, [key])
    levels, responses = predictor.factors[key].levels, response_labels(terms.graph, predictor)
    each, parts = np.eye(len(levels)), dict[str, Part | Refused]()
    for at, (i, j) in product(_families(predictor, key, by), combinations(range(len(levels)), 2)):
        within = [
            f"{given} = {predictor.factors[k].levels[at[k]]}" for given, k in zip(by, at.keys())
        ]
        places = [", ".join([*within, *[f"for {r}"] * bool(r)]) for r in responses]
        labels = [f"{levels[i]} - {levels[j]}{f' | {place}' * bool(place)}" for place in places]
        weights = predictor.weights({key: each[[i]] - each[[j]]}, at)
        if weights.any() and predictor.is_estimable(weights):
            parts |= zip(labels, contrast_part(terms.graph, predictor, weights, labels).elements())
        else:
            cell = predictor.empty_cell([key], {key: [i, j]} | {k: [x] for k, x in at.items()})
            parts |= {label: inestimable(repr(label), cell) for label in labels}
    return Pairs(parts, len(levels))


def element_pairs(names: Quantities, name: str, by: Sequence[str]) -> Pairs:
    """Along the one dimension of a variable that `by` leaves."""
    axes, dims = names[name], names.graph.dims(name := names.full_name(name))
    if unknown := [dim for dim in by if dim not in dims]:
        raise Refused(f"In by, {unknown[0]!r} is not a dimension of {name!r}: {list(dims)}.")
    if len(left := [i for i, dim in enumerate(dims) if dim not in by]) != 1:
        raise Refused(
            f"{name!r} has the dimensions {list(dims)}, and its elements are compared along one. "
            "Pass a variable with one dimension, or name all the others in by=."
        )
    if (levels := len(axes[left[0]])) < 2:
        raise Refused(f"{name!r} has only one level, so there is nothing to compare.")
    grid = np.arange(prod(map(len, axes))).reshape(list(map(len, axes)))
    families = np.moveaxis(grid, left[0], -1).reshape(-1, levels)
    _check_count(levels, len(families))
    values = names.graph.expression(name).ravel()
    labels = element_labels(name, axes, range(grid.size))
    if len(set(labels)) < len(labels):
        raise Refused(f"Some labels of {name!r} are the same. Give its dimensions distinct ones.")
    parts: dict[str, Part | Refused] = {}
    for i, j in (pair for family in families for pair in combinations(family, 2)):
        label = f"{labels[i]} - {labels[j]}"
        parts[label] = Part("", np.arange(1), [label], np.empty(0), False, values[i] - values[j])
    return Pairs(parts, levels)
