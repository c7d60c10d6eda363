"""The scaled unit-information prior, formulas (8) and (9) of Spitzner (2014)."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.logprob.abstract import _logcdf, _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param

from .._errors import Refused, WrongType
from .elliptical import Tails, constant_value, mixing_grid
from .interpreter import elemwise_name

# Of a matrix scaled to a unit diagonal. It allows for the rounding in a computed inverse.
SYMMETRY_TOLERANCE = 1e-6
# Of the same matrix. Rounding can turn an eigenvalue of zero into some multiple of 1e-16.
MIN_EIGENVALUE = 1e-13


class UnitInformationRV(SymbolicRandomVariable):
    """The random operation behind `UnitInformation`, with a subclass for each form of information.

    Its parameters are the null, the information, τ, and the three fields of `Tails`.
    """

    name = "UnitInformation"
    _print_name = ("UnitInformation", "\\operatorname{UnitInformation}")
    form: ClassVar[str]

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> Any:
        parameters = tuple(map(pt.as_tensor, parameters))
        null, information, tau, *tails = parameters
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        batch = size
        if rv_size_is_none(size):
            batch = implicit_size_from_params(*parameters, ndims_params=cls.ndims_params)
        core = () if cls.form == "scalar" else (null.shape[-1],)
        next_rng, z = pm.Normal.dist(size=(*batch, *core), rng=rng).owner.outputs
        next_rng, spread = Tails(*tails).draw(batch, next_rng)
        if cls.form == "matrix":
            upper = pt.linalg.cholesky(information).mT
            z = pt.linalg.solve_triangular(upper, z, lower=False, b_ndim=1)
        else:
            z = z / pt.sqrt(information)
        draws = null + z * (tau * spread if cls.form == "scalar" else (tau * spread)[..., None])
        inputs = [rng, size, *parameters]
        return cls(inputs=inputs, outputs=[next_rng, draws])(*inputs)


class ScalarRV(UnitInformationRV):
    """One element, whose information is a number."""

    form, extended_signature = "scalar", "[rng],[size],(),(),(),(),(g),(g)->[rng],()"


class DiagonalRV(UnitInformationRV):
    """A vector whose information is a diagonal matrix, given as its diagonal."""

    form, extended_signature = "diagonal", "[rng],[size],(k),(k),(),(),(g),(g)->[rng],(k)"


class MatrixRV(UnitInformationRV):
    """A vector whose information is a full matrix."""

    form, extended_signature = "matrix", "[rng],[size],(k),(k,k),(),(),(g),(g)->[rng],(k)"


@_logprob.register(UnitInformationRV)
def _logp(op: UnitInformationRV, values: Any, rng: Any, size: Any, *params: Any, **_: Any) -> Any:
    null, information, tau, *tails = params
    offset = values[0] - null
    if op.form == "matrix":
        # A constant matrix times a random number is the usual case: factorise it only once.
        matrix, factor = _split_factor(information)
        root = pt.linalg.cholesky(matrix)
        precisions = pt.diagonal(root, axis1=-2, axis2=-1) ** 2 * factor
        squares = (offset[..., None] * root).sum(axis=-2) ** 2 * factor
    else:
        precisions, squares = information, offset**2 * information
    if op.form == "scalar":
        count, distance, log_det = 1, squares, pt.log(precisions)
    else:
        count, distance = null.shape[-1], squares.sum(axis=-1)
        log_det = pt.log(precisions).sum(axis=-1)
    logp = Tails(*tails).logp(distance / tau**2, count) + log_det / 2 - count * pt.log(tau)
    return check_parameters(logp, tau > 0, precisions > 0, msg="tau > 0, information > 0")


def inverse_of(information: Any) -> Any:
    """Of a matrix. The usual constant one, times a random number, is inverted only once."""
    matrix, factor = _split_factor(information)
    return pt.linalg.inv(matrix) / pt.as_tensor(factor)[..., None]


def _split_factor(matrix: Any) -> tuple[Any, Any]:
    """A matrix that is written as another times or over a scalar, as that other and its factor."""
    name = elemwise_name(matrix)
    if name in ("Mul", "TrueDiv") and len(matrix.owner.inputs) == 2:
        a, b = matrix.owner.inputs
        if name == "Mul" and all(a.broadcastable[-2:]):
            a, b = b, a
        if all(b.broadcastable[-2:]):
            return a, b[..., 0] if name == "Mul" else 1 / b[..., 0]
    return matrix, 1


@_logcdf.register(ScalarRV)
def _scalar_logcdf(op: ScalarRV, value: Any, rng: Any, size: Any, *params: Any, **_: Any) -> Any:
    null, information, tau, *tails = params
    return Tails(*tails).logcdf((value - null) * pt.sqrt(information) / tau)


@_support_point.register(UnitInformationRV)
def _centre(op: UnitInformationRV, rv: Any, rng: Any, size: Any, null: Any, *_: Any) -> Any:
    if rv_size_is_none(size):
        return null
    return pt.full((*size, *tuple(null.shape)[null.ndim - op.ndim_supp :]), null)


def check_settings(information: np.ndarray | None, tau: np.ndarray | None, matrix: bool) -> None:
    """Refuse an information or a τ that is not positive (definite). None is a value not known."""
    if tau is not None and not np.all((tau > 0) & np.isfinite(tau)):
        raise Refused(f"tau must be positive and finite, not {tau}.")
    if information is None:
        return
    positive = np.diagonal(information, axis1=-2, axis2=-1) if matrix else information
    valid: Any = np.isfinite(information).all() and np.all(positive > 0)
    if valid and matrix and (valid := information.shape[-1] == information.shape[-2]):
        unit = information / np.sqrt(positive[..., None] * positive[..., None, :])
        symmetric = np.allclose(unit, unit.mT, atol=SYMMETRY_TOLERANCE)
        valid = symmetric and np.linalg.eigvalsh(unit).min() > MIN_EIGENVALUE
    if not valid:
        raise Refused(
            "information must be positive definite: a positive number, a vector of them, or a "
            "symmetric matrix of full rank. Look for a constant or duplicated predictor."
        )


def _tensor(value: Any, name: str) -> Any:
    if isinstance(value, pt.TensorVariable):
        return value
    try:
        numbers = np.asarray(value, float)
    except TypeError, ValueError:
        message = f"{name} must be numbers or a PyTensor expression, not {value!r}."
        raise WrongType(message) from None
    return pt.as_tensor(numbers)


class UnitInformation(Continuous):
    """A prior as informative as one observation, widened by a factor of `tau`.

    With the normal family it is Normal(`null`, `tau`² / `information`). For this prior the
    neutral-data comparison is the Bayes factor divided by `tau` to the number of elements.

    Parameters
    ----------
    name : str
    information : tensor_like
        The Fisher information in one observation, at the null: a number, the diagonal of a matrix,
        or a matrix. It may depend on other variables.
    tau : float or pm.Data
        The scale. At 1 the prior is the unit-information prior.
    null : tensor_like
        The centre, and the value that `compare` and `hypothesis` test.
    family : {"normal", "cauchy", "student_t"}
        The last axis of `shape` or `dims` is one elliptical vector. `size` makes independent ones.
    nu : float
        Degrees of freedom of the "student_t" family.
    mixing : unnamed distribution
        A positive `.dist()` with constant parameters: the hyperprior of a factor on the variance.
        It is integrated out.

    Examples
    --------
    >>> with pm.Model():
    ...     sigma = pm.HalfNormal("sigma", 5)
    ...     theta = ndc.UnitInformation("theta", information=1 / sigma**2, tau=10)
    """

    rv_type = UnitInformationRV

    @classmethod
    def dist(
        cls,
        information: Any,
        *,
        tau: Any = 1.0,
        null: Any = 0.0,
        family: str = "normal",
        nu: Any = None,
        mixing: Any = None,
        shape: Any = None,
        size: Any = None,
    ) -> Any:
        degrees = {"normal": np.inf, "cauchy": 1.0, "student_t": nu}
        if family not in list(degrees):
            raise Refused(f"family must be one of {list(degrees)}, not {family!r}.")
        if (family == "student_t") != (nu is not None):
            raise Refused("nu goes with family='student_t', which needs it.")
        information, tau, null, df = map(
            _tensor, (information, tau, null, degrees[family]), ("information", "tau", "null", "nu")
        )
        if (known := constant_value(df)) is not None and not np.all(known > 0):
            raise Refused(f"nu must be positive, not {known}.")
        if tau.ndim or constant_value(tau) is None:
            raise Refused("tau must be one number or a pm.Data. For a hyperprior, use mixing=.")
        if information.ndim > 2:
            raise Refused("information must be a number, a vector or a matrix.")
        check_settings(constant_value(information), constant_value(tau), information.ndim == 2)
        if shape is not None and size is not None:
            raise Refused("Pass shape or size, not both.")
        shape = pm.distributions.shape_utils.convert_shape(shape) or ()
        rv_type: type[UnitInformationRV] = ScalarRV
        if shape or information.ndim or null.ndim:
            rv_type = MatrixRV if information.ndim == 2 else DiagonalRV
            lengths = [*shape[-1:], *(x.shape[-1] for x in (information, null) if x.ndim)]
            known_lengths = map(constant_value, lengths)
            if len(distinct := {int(k) for k in known_lengths if k is not None}) > 1:
                raise Refused(f"shape, information and null differ in length: {sorted(distinct)}.")
            length = lengths[0] if shape or not distinct else distinct.pop()
            null = pt.broadcast_to(null, (length,))
            if information.ndim == 0:
                information = pt.broadcast_to(information, (length,))
            size = shape[:-1] or size
        size = pm.distributions.shape_utils.convert_size(size)
        return rv_type.rv_op(null, information, tau, df, *mixing_grid(mixing), size=size)
