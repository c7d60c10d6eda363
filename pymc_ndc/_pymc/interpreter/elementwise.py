"""Elementwise operations and their partial derivatives."""

from collections.abc import Callable
from functools import partial, reduce
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import special

from .step import Operand, Step, library_name, with_ndim

# A central difference loses 1e-16 / step to rounding and step² to curvature, and both are small at
# this relative step. The least step serves at zero.
RELATIVE_STEP, MIN_STEP = 1e-6, 1e-12


def sigmoid(x: np.ndarray) -> np.ndarray:
    # Several times faster than scipy's expit, which does not use SIMD.
    return _times_sigmoid(1, x)


def _times_sigmoid(factor: Any, x: np.ndarray) -> np.ndarray:
    out = np.negative(x)
    np.exp(out, out=out)
    out += 1
    return np.divide(factor, out, out=out)


def softplus(x: np.ndarray) -> np.ndarray:
    """log(1 + exp(x)) without overflow, and with few temporary arrays."""
    out = np.exp(x)
    np.log1p(out, out=out)
    return out if out.max(initial=0) < np.inf else np.where(out == np.inf, x, out)


def _smallest_first(function: np.ufunc, *arrays: np.ndarray) -> np.ndarray:
    """A sum or product that joins the small arrays first, to broadcast as late as possible."""
    if len(arrays) == 2:
        return function(*arrays)
    return reduce(function, sorted(arrays, key=attrgetter("size")))


def _switch(test: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Most switches guard a bound, and take one branch for the whole batch."""
    true = np.count_nonzero(test)
    taken, other = (a, b) if true else (b, a)
    whole = taken.shape == test.shape and (other.size == 1 or other.shape == test.shape)
    return taken if whole and true in (0, test.size) else np.where(test, a, b)


def _to_branch(i: int, g: np.ndarray, out: np.ndarray, test: Any, *branches: Any) -> np.ndarray:
    if i and np.count_nonzero(test) == (test.size if i == 1 else 0):
        return g
    return g * (0 if i == 0 else test != 0 if i == 1 else test == 0)


def _identity(x: np.ndarray) -> np.ndarray:
    return x


# Scalar operations for which PyTensor names no NumPy function, or one that will not do.
FUNCTIONS: dict[str, Any] = {
    "Add": partial(_smallest_first, np.add),
    "Mul": partial(_smallest_first, np.multiply),
    "Cast": _identity,
    "Identity": _identity,
    # Unlike NumPy's, the lower bound wins: PyMC censors from below with clip(x, lower, x).
    "Clip": lambda x, lo, hi: np.where(x < lo, lo, np.minimum(x, hi)),
    "Second": lambda like, x: np.broadcast_arrays(like, x)[1],
    "Switch": _switch,
    "Sigmoid": sigmoid,
    "Softplus": softplus,
    "Log1mexp": lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    "TriGamma": lambda x: special.polygamma(1, x),
}

# (which input, cotangent, output, *inputs) -> cotangent of that input
PULLBACKS: dict[str, Any] = {
    "Add": lambda i, g, out, *terms: g,
    "Sub": lambda i, g, out, a, b: -g if i else g,
    "Mul": lambda i, g, out, *factors: FUNCTIONS["Mul"](g, *factors[:i], *factors[i + 1 :]),
    "TrueDiv": lambda i, g, out, a, b: FUNCTIONS["Mul"](g, out, -1 / b) if i else g / b,
    "Pow": lambda i, g, out, a, b: g * (special.xlogy(out, a) if i else b * a ** (b - 1)),
    "Switch": _to_branch,
    "Second": lambda i, g, out, like, x: g * i,
    "Maximum": lambda i, g, out, a, b: g * ((a < b) if i else (a >= b)),
    "Minimum": lambda i, g, out, a, b: g * ((a > b) if i else (a <= b)),
    "Clip": lambda i, g, out, x, lo, hi: (
        g * ((lo <= x) & (x <= hi), x < lo, (lo <= x) & (x > hi))[i]
    ),
    "Cast": lambda i, g, out, x: g,
    "Identity": lambda i, g, out, x: g,
    "Neg": lambda i, g, out, x: -g,
    "Abs": lambda i, g, out, x: g * np.sign(x),
    "Sqr": lambda i, g, out, x: np.multiply(half := g * x, 2, out=half),
    # At zero, as for an absolute value. An infinite slope would spoil those of all that x reads.
    "Sqrt": lambda i, g, out, x: g / np.where(out == 0, np.inf, 2 * out),
    "Reciprocal": lambda i, g, out, x: -g * out**2,
    "Exp": lambda i, g, out, x: g * out,
    "Expm1": lambda i, g, out, x: g * (out + 1),
    "Log": lambda i, g, out, x: g / x,
    "Log1p": lambda i, g, out, x: g / (1 + x),
    "Log1mexp": lambda i, g, out, x: -g / np.expm1(-x),
    "Sigmoid": lambda i, g, out, x: g * out * (1 - out),
    "Softplus": lambda i, g, out, x: _times_sigmoid(g, x),
    "Tanh": lambda i, g, out, x: g * (1 - out**2),
    "Sin": lambda i, g, out, x: g * np.cos(x),
    "Cos": lambda i, g, out, x: -g * np.sin(x),
    "GammaLn": lambda i, g, out, x: g * special.psi(x),
    "Erf": lambda i, g, out, x: g * (2 / np.sqrt(np.pi)) * np.exp(-(x**2)),
    "Erfc": lambda i, g, out, x: g * (-2 / np.sqrt(np.pi)) * np.exp(-(x**2)),
    "Erfcx": lambda i, g, out, x: g * (2 * x * out - 2 / np.sqrt(np.pi)),
}
# These pass on no gradient.
PIECEWISE_CONSTANT = {"Sign", "Floor", "Ceil", "Trunc", "RoundHalfToEven", "IntDiv"}


def _function(scalar_op: Any) -> Callable[..., np.ndarray]:
    """The vectorised function for a scalar operation: ours, NumPy's or SciPy's, or else a loop."""
    if (name := library_name(scalar_op)) in FUNCTIONS:
        return FUNCTIONS[name]
    if name and (spec := getattr(scalar_op, "nfunc_spec", None)):
        module, _, function = spec[0].rpartition(".")
        return getattr(special if module else np, function)
    return np.vectorize(scalar_op.impl)


def _by_differences(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """A pullback by central differences, for a function with no entry in `PULLBACKS`.

    Gradients only steer the estimators, so it need not be exact.
    """

    def backward(i: int, g: np.ndarray, out: np.ndarray, *args: np.ndarray) -> np.ndarray:
        h = RELATIVE_STEP * np.abs(args[i]) + MIN_STEP
        above, below = (function(*args[:i], args[i] + d, *args[i + 1 :]) for d in (h, -h))
        return g * (above - below) / (2 * h)

    return backward


def _with_inner_product(plain: Callable[..., np.ndarray], factor: int, divides: bool) -> Callable:
    """A pullback that finds the sum for one common factor or divisor in a single pass."""

    def backward(i: int, g: np.ndarray, out: np.ndarray, *args: np.ndarray) -> np.ndarray:
        if i != factor:
            return plain(i, g, out, *args)
        other = out if divides else args[1 - i]
        total = np.vecdot(g.reshape(len(g), -1), other.reshape(len(other), -1))
        if np.isnan(total).any():  # perhaps from 0 × ∞, which the program may yet leave out
            return plain(i, g, out, *args)
        total = with_ndim(total, g.ndim)
        return -total / args[i] if divides else total

    return backward


def elementwise(node: Any, operands: list[Operand]) -> Step | None:
    """The rule for every Elemwise with one output."""
    if len(node.outputs) > 1:
        return None
    name, function = library_name(node.op.scalar_op), _function(node.op.scalar_op)
    kind = np.dtype(node.outputs[0].dtype).kind
    # Work in 64 bits: NumPy would take the log of an int8 in float16, and add booleans with "or".
    dtype: Any = {"f": np.float64, "b": None}.get(kind, np.int64)
    # The first input of a Switch or a Second does not reach the output.
    values = (np.asarray(o.value) for o in operands[name in ("Switch", "Second") :])
    if kind == "i" and name != "Cast" and any(value.dtype.kind == "f" for value in values):
        dtype = np.float64  # an integer pm.Data, such as τ, that has been rescaled
    if name in ("Add", "Mul") and len(operands) == 2:
        function = np.add if name == "Add" else np.multiply
    if name == "Cast":
        dtype = dtype or np.bool_
    cast = [
        dtype is not None and np.asarray(o.value).dtype != dtype and (name, i) != ("Switch", 0)
        for i, o in enumerate(operands)
    ]

    def casting(*args: np.ndarray) -> np.ndarray:
        return function(*(a.astype(dtype) if needed else a for a, needed in zip(args, cast)))

    forward = casting if any(cast) else function
    if name in PIECEWISE_CONSTANT:
        return Step(forward)
    backward = PULLBACKS.get(name) or _by_differences(forward)
    if name in ("Mul", "TrueDiv") and len(operands) == 2:
        sizes = [np.size(o.value) for o in operands]
        if min(sizes) == 1 < max(sizes) and (name == "Mul" or sizes[1] == 1):
            backward = _with_inner_product(backward, sizes.index(1), name == "TrueDiv")
    return Step(forward, backward)
