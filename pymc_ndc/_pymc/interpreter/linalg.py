"""Matrix products, factorisations and solves, alone or inside a Blockwise."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse

from .step import Operand, Step, core_op

# Above this order a triangular solve in a Python loop beats NumPy's batched inverse.
LARGE_MATRIX = 32


def _nan_on_failure(function: Callable[[np.ndarray], np.ndarray]) -> Callable[..., np.ndarray]:
    """A matrix function that gives NaN for a bad matrix, found by bisection.

    NumPy's own would raise an error for the whole stack.
    """

    def guarded(a: np.ndarray) -> np.ndarray:
        try:
            return function(a)
        except np.linalg.LinAlgError:
            if len(a) == 1:
                return np.full(a.shape, np.nan)
            return np.concatenate([guarded(half) for half in np.array_split(a, 2)])

    return guarded


inverse, factor = _nan_on_failure(np.linalg.inv), _nan_on_failure(np.linalg.cholesky)


def dot(node: Any, operands: list[Operand]) -> Step:
    left, right = (o.value for o in operands)
    row, column = np.ndim(left) == 1, np.ndim(right) == 1
    if np.ndim(left) == 2 and not operands[0].varies and np.size(right) == len(right):
        # A design matrix times a batch of coefficient vectors is one matrix product.
        design, tail = np.asarray(left, float), np.shape(right)[1:]
        return Step(
            lambda a, b: (b.reshape(len(b), -1) @ design.T).reshape(len(b), -1, *tail),
            lambda i, g, out, a, b: (g.reshape(len(g), -1) @ design).reshape(b.shape),
        )

    def matrices(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return a[:, None] if row else a, b[..., None] if column else b

    def forward(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        out = np.matmul(*matrices(a, b))
        out = out[..., 0] if column else out
        return out[:, 0] if row else out

    def backward(i: int, g: np.ndarray, out: np.ndarray, *args: np.ndarray) -> np.ndarray:
        a, b = matrices(*args)
        g = g[:, None] if row else g
        g = g[..., None] if column else g
        if i:
            return (a.mT @ g)[..., 0] if column else a.mT @ g
        return (g @ b.mT)[:, 0] if row else g @ b.mT

    return Step(forward, backward)


def sparse_dot(node: Any, operands: list[Operand]) -> Step | None:
    """A fixed sparse matrix times a dense array."""
    matrix, right = (o.value for o in operands)
    if operands[0].varies or scipy.sparse.issparse(right):
        return None

    def times(a: Any, b: np.ndarray) -> np.ndarray:
        columns = a @ b.swapaxes(0, 1).reshape(b.shape[1], -1)
        return columns.reshape(-1, len(b), *b.shape[2:]).swapaxes(0, 1)

    return Step(lambda a, b: times(matrix, b), lambda i, g, *_: times(matrix.T, g))


def cholesky(node: Any, operands: list[Operand]) -> Step | None:
    """The lower Cholesky factor, with the symmetric form of its reverse-mode derivative."""
    if not core_op(node).lower:
        return None

    def backward(i: int, g: np.ndarray, out: np.ndarray, a: np.ndarray) -> np.ndarray:
        inner, root = np.tril(out.mT @ g), inverse(out)
        inner = inner - 0.5 * inner * np.eye(a.shape[-1])
        total = root.mT @ inner @ root
        return 0.5 * (total + total.mT)

    return Step(factor, backward)


def solve(node: Any, operands: list[Operand]) -> Step | None:
    """A general or triangular solve. A constant matrix is inverted once, for all points."""
    op = core_op(node)
    if getattr(op, "unit_diagonal", False) or getattr(op, "trans", 0):
        return None
    triangular, vector = type(op).__name__ == "SolveTriangular", op.b_ndim == 1
    part = (np.tril if op.lower else np.triu) if triangular else np.asarray
    matrix = np.asarray(operands[0].value, float)[None]
    fixed = None if operands[0].varies else inverse(part(matrix))

    def apply(a: np.ndarray, b: np.ndarray, transposed: bool) -> np.ndarray:
        large = fixed is None and triangular and a.shape[-1] > LARGE_MATRIX
        if large and np.diagonal(a, axis1=-2, axis2=-1).all():
            return scipy.linalg.solve_triangular(
                a, b, trans=int(transposed), lower=op.lower, check_finite=False
            )
        inverted = inverse(part(a)) if fixed is None else fixed
        return (inverted.mT if transposed else inverted) @ b

    def forward(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return apply(a, b[..., None], False)[..., 0] if vector else apply(a, b, False)

    def backward(i: int, g: np.ndarray, out: np.ndarray, a: np.ndarray, b: Any) -> np.ndarray:
        g, out = (g[..., None], out[..., None]) if vector else (g, out)
        pulled = apply(a, g, True)
        if i:
            return pulled[..., 0] if vector else pulled
        return -part(pulled @ out.mT)

    return Step(forward, backward)


def matrix_inverse(node: Any, operands: list[Operand]) -> Step:
    return Step(inverse, lambda i, g, out, a: -out.mT @ g @ out.mT)


def determinant(node: Any, operands: list[Operand]) -> Step:
    return Step(np.linalg.det, lambda i, g, out, a: (g * out)[..., None, None] * inverse(a).mT)


def signed_log_determinant(node: Any, operands: list[Operand]) -> Step:
    def backward(i: int, gs: list[Any], outs: list[Any], a: np.ndarray) -> np.ndarray:
        return 0 * a if gs[1] is None else gs[1][..., None, None] * inverse(a).mT

    return Step(lambda a: list(np.linalg.slogdet(a)), backward)


LINALG_RULES = {
    "SLogDet": signed_log_determinant,
    "Dot": dot,
    "sparse.Dot": sparse_dot,
    "sparse.StructuredDot": sparse_dot,
    "Cholesky": cholesky,
    "Solve": solve,
    "SolveTriangular": solve,
    "MatrixInverse": matrix_inverse,
    "Det": determinant,
}
