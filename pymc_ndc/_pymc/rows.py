"""The rows beneath a Potential, and how many observations they hold."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from .graph import ModelGraph, Point
from .interpreter import elemwise_name, library_name

# Operations that only rearrange their first input's elements, or add them up.
REARRANGING = {"Sum", "DimShuffle", "SpecifyShape", "Reshape", "Cast", "Identity", "ViewOp"}
# PyMC wraps each of its own log densities in this. Its message is all that tells them apart.
CHECKED, WITH_TRIALS = "CheckParameterValue", ("n >= 0", "0 <= p <= 1")
NONLINEAR = {"Exp", "Log", "Log1p", "Softplus", "Sqr", "Pow", "Abs"}
PROBABILITIES = {"Sigmoid", "Softplus", "Log1p", "Softmax", "LogSoftmax", "Erf", "Erfc"}
# A fixed array, and the factors beside it that read the parameters.
Product = tuple[np.ndarray, list[Any]]


class Rows(NamedTuple):
    """A log likelihood's terms, with an element for each row."""

    logps: list[Any]
    size: int
    observations: float  # NaN if they cannot be seen
    densities: bool = False  # whether the terms are PyMC's own, so that a factor is a weight


def _name(variable: Any) -> str:
    if not variable.owner:
        return ""
    op = getattr(variable.owner.op, "core_op", variable.owner.op)
    return elemwise_name(variable) or library_name(op)


def _is_whole(x: np.ndarray) -> bool:
    return bool(np.isfinite(x).all() and np.allclose(x, np.round(x)))


def _is_mask(x: np.ndarray) -> bool:
    return x.size > 1 and bool(np.isin(np.abs(x), (0, 1)).all())


def _close(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and np.allclose(a, b, atol=0)


class RowReader:
    """Reads expressions as they were written, since rewriting moves terms out of sums.

    `tested` are θ's variables and those below them. What cannot be told for sure is left uncounted.
    """

    def __init__(
        self, graph: ModelGraph, expressions: Sequence[Any], point: Point, tested: Collection[str]
    ) -> None:
        self.graph, self.point, self.tested = graph, point, set(tested)
        self.values: dict[Any, np.ndarray] = {}
        self._read(expressions)

    def _read(self, expressions: Sequence[Any]) -> None:
        tensors = [v for v in ancestors(expressions) if isinstance(v.type, pt.TensorType)]
        self.values |= zip(tensors, self.graph.evaluate(tensors, self.point))

    def _varies(self, variable: Any) -> bool:
        return bool(self.graph.parents(variable) & set(self.graph.free))

    def _size(self, variable: Any) -> int:
        return self.values[variable].size

    def predictors(self, expressions: Sequence[Any], size: int) -> set[bytes]:
        """Values, `size` long, that read the parameters. Terms of the same rows share some."""
        found = (v for v in ancestors(expressions) if v in self.values and v.dtype[0] == "f")
        return {self.values[v].tobytes() for v in found if self._size(v) == size if self._varies(v)}

    def may_be_discrete(self, expression: Any) -> bool:
        """Whether the outcomes look like counts, choices or ranks, and not like times or sizes."""
        found = [v for v in ancestors([expression]) if v in self.values and self._varies(v)]

        def whole(operations: Collection[str] | None) -> list[np.ndarray]:
            chosen = (v for v in found if v.owner and (not operations or _name(v) in operations))
            inputs = (x for v in chosen for x in v.owner.inputs if not self._varies(x))
            fixed = (self.values[x].astype(float) for x in inputs if x in self.values)
            return [x for x in fixed if x.size and _is_whole(x) and np.ptp(x)]

        if any(x.min() >= 0 and x.max() > 1 for x in whole({"Mul", "Dot"})):
            return True
        # Zeros and ones may only mark the censored times. A choice has a normalised probability.
        logged = ancestors([v for v in found if _name(v) in ("Log", "Log1p")])
        sums = [v for v in logged if _name(v) in ("Add", "Sum", "Dot", "CumOp")]
        names = set(map(_name, found))
        choice = names & PROBABILITIES or "Exp" in map(_name, ancestors(sums))
        return bool(choice and (whole(None) or "CumOp" in names))

    def _factors(self, variable: Any) -> Product:
        """A divisor is among them. So is each side of an inner product of two vectors."""
        if not self._varies(variable):
            return self.values[variable], []
        name = _name(variable)
        inner = name == "Dot" and self._size(variable) == 1
        if not (inner or name in ("Mul", "Neg", "TrueDiv")):
            return np.ones(()), [variable]
        fixed, varying = np.array(-1.0 if name == "Neg" else 1.0), []
        for position, factor in enumerate(variable.owner.inputs):
            # PyTensor multiplies two vectors as a row and a column.
            if inner and _name(factor) == "DimShuffle":
                factor = factor.owner.inputs[0]
            own, others = self._factors(factor)
            own = own.ravel() if inner else own
            with np.errstate(all="ignore"):
                fixed = fixed / own if name == "TrueDiv" and position else fixed * own
            varying += others
        return fixed, varying

    def _terms(self, variable: Any) -> list[Any]:
        """What a variable adds up, or chooses between. Most of PyMC's densities are left whole."""
        name = _name(variable)
        if name in ("Add", "Sub", "Switch"):
            return list(filter(self._varies, variable.owner.inputs[name == "Switch" :]))
        counted = name == CHECKED and all(x in variable.owner.op.msg for x in WITH_TRIALS)
        return variable.owner.inputs[:1] if counted or name in REARRANGING else []

    def _products(self, variable: Any) -> Iterator[Product]:
        """The products whose sum a variable is."""
        fixed, varying = self._factors(variable)
        alone = len(varying) == fixed.size == 1 and np.abs(fixed) == 1
        if alone and (terms := self._terms(varying[0])):
            for term in terms:
                yield from self._products(term)
        else:
            yield fixed, varying

    def trials(self, variable: Any) -> np.ndarray | None:
        """By row, if each term is a count times a binomial or multinomial log probability."""
        products = list(self._products(variable))
        if not all(len(factors) == 1 and _is_whole(fixed) for fixed, factors in products):
            return None
        if all(fixed.size == 1 and np.abs(fixed) == 1 for fixed, _ in products):
            return None
        left, found = [(np.abs(a), self.values[factors[0]]) for a, factors in products], []
        while left:
            a, x = left.pop()
            for i, (b, y) in enumerate(left):
                # The forms k log p + (n − k) log(1 − p), and k η − n log(1 + exp η).
                paired = _close(np.exp(-np.abs(x)), -np.expm1(-np.abs(y)))
                sides = [n for n, s, t in ((a, x, y), (b, y, x)) if _close(s, np.logaddexp(0, t))]
                if paired or (sides and max(a.size, b.size) >= x.size):
                    found.append((a + b if paired else sides[0]) * np.ones(x.shape))
                    del left[i]
                    break
            else:
                if not (x.ndim and a.ndim and np.allclose(np.exp(x).sum(axis=-1), 1)):
                    return None
                found.append((a * np.ones(x.shape)).sum(axis=-1))
        return found[0] if len(found) == 1 else np.concatenate([x.ravel() for x in found])

    def _pools_squares(self, variable: Any) -> bool:
        """Whether a square has a whole or half factor, as a group's mean has its size."""
        fixed, factors = self._factors(variable)
        if {"Sqr", "Pow"} & set(map(_name, factors)) and _is_whole(2 * fixed):
            return bool(np.abs(fixed).max() > 1 or (fixed.size > 1 and np.ptp(fixed) > 0))
        return any(self._pools_squares(term) for f in factors for term in self._terms(f))

    def _elements(self, variable: Any, weights: Any = 1) -> Rows:
        """Each element as a row."""
        own, each = _name(variable) == CHECKED, self.trials(variable)
        if each is None:
            seen = variable.ndim and not self._pools_squares(variable)
            each = np.full(self.values[variable].shape, 1 if seen else np.nan)
        return Rows([variable], self._size(variable), float((each * weights).sum()), own)

    def _of_sum(self, variable: Any) -> Rows:
        """A term that is itself a sum shows the rows beneath."""
        found = {term: self.rows(term) for term in self._terms(variable)}
        deep = [rows for rows in found.values() if rows.size > self._size(variable)]
        if len(found) == 1:
            return found.popitem()[1]
        if not deep:
            return self._elements(variable)
        bearing = [rows for term, rows in found.items() if self.graph.parents(term) & self.tested]
        first, *others = bearing or deep
        own, count = self.predictors(first.logps, first.size), np.nan
        if all(rows.densities for rows in (first, *others)):
            count = sum(rows.observations for rows in (first, *others))
        elif first.size > self._size(variable) and all(
            rows.size == first.size and own & self.predictors(rows.logps, first.size)
            for rows in others
        ):
            # The sums are over the same rows, and one that has a mask is over some of them.
            count = np.max([rows.observations for rows in (first, *others)])
        logps = [x for rows in deep for x in rows.logps]
        return Rows(logps, max(rows.size for rows in deep), float(count))

    def _of_product(self, variable: Any) -> Rows:
        fixed, varying = self._factors(variable)
        found = list(map(self.rows, varying))
        main, rows = max(zip(varying, found), key=lambda pair: pair[1].size)
        others = [factor for factor in varying if factor is not main]
        if rows.size > max(self._size(main), fixed.size):
            # The other factors, such as a precision, stay, so that the rows still read them.
            logps = [pt.mul(x, *(f.mean() for f in others)) if others else x for x in rows.logps]
            weight = np.nan if np.ptp(fixed) else np.abs(fixed).max() if rows.densities else 1
            return rows._replace(logps=logps, observations=weight * rows.observations)
        product = variable
        if _name(variable) == "Dot":
            # The rows of an inner product are in no graph yet.
            product = pt.mul(pt.as_tensor(fixed), *varying)
            self._read([product])
        # A factor on a log density is a weight. On a single term it is part of a formula.
        if not others and (rows.densities or _is_mask(fixed)):
            weights = np.broadcast_to(np.abs(fixed), self.values[product].shape)
            count = self._elements(main, weights).observations
            return Rows([product], weights.size, count, rows.densities)
        rows = self._elements(product)
        # A factor on a whole formula, unlike one on a linear predictor, may be a weight.
        inside = {_name(x) for term in self._terms(main) for x in self._factors(term)[1]}
        either = np.ptp(fixed) and not others and inside & NONLINEAR
        return rows._replace(observations=np.nan) if either else rows

    def _rows(self, variable: Any) -> Rows:
        name, inputs = _name(variable), variable.owner.inputs if variable.owner else []
        varying = list(filter(self._varies, inputs))
        if name in REARRANGING:
            return self.rows(inputs[0])
        if name in ("Add", "Sub"):
            return self._of_sum(variable)
        if self._factors(variable)[1] != [variable]:
            return self._of_product(variable)
        if name in ("MakeVector", "Join"):
            logps, sizes, counts, densities = zip(*map(self.rows, varying))
            return Rows([x for xs in logps for x in xs], sum(sizes), sum(counts), all(densities))
        # Sums by group: through an index, or a matrix with a single 1 for each row.
        if "IncSubtensor" in name and varying == inputs[1:2]:
            return self.rows(inputs[1])
        if name == "Dot" and len(varying) == 1:
            [matrix] = (self.values[x] for x in inputs if x not in varying)
            if _is_mask(matrix) and matrix.sum() == self._size(varying[0]):
                return self.rows(varying[0])
        if name == "Switch" and len(varying) == 1 and inputs[0] not in varying:
            taken = (self.values[inputs[0]] != 0) == (inputs[1] in varying)
            if self.rows(varying[0]).size == self._size(varying[0]):
                return self._elements(varying[0], taken)
        rows = self._elements(variable)
        # A loop, or an operation that is not PyTensor's own, may hide sums.
        hidden = name in ("", "Scan") or name.startswith("sparse.")
        if "Subtensor" in name or name == "Switch":
            # Only some elements are taken, so each must be known to be a single observation.
            parts = varying[name == "Switch" and inputs[0] in varying :]
            hidden = any(self.rows(x).observations != self._size(x) for x in parts if x.ndim)
        return rows._replace(observations=np.nan) if hidden else rows

    def rows(self, variable: Any) -> Rows:
        """Of one of the expressions, or of a part of one."""
        rows = self._rows(variable)
        # A binomial's two terms may be summed apart.
        trials = None if rows.densities else self.trials(variable)
        return rows if trials is None else rows._replace(observations=float(trials.sum()))
