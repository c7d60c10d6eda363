"""The radial shape of an elliptical prior: normal or Student-t, mixed over a grid of variances."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from .._errors import Refused
from .._numerics.density import LOG_2PI
from .interpreter import Program


def constant_value(graph: Any) -> np.ndarray | None:
    """The present value of a graph of constants and pm.Data; None if it is random."""
    for variable in ancestors([graph]):
        unknown = variable.owner is None and not hasattr(variable, "data")
        if isinstance(variable.type, RandomType) or (
            unknown and not isinstance(variable, SharedVariable)
        ):
            return None
    return np.asarray(Program([graph], {}, {}).examples[0])


class Tails(NamedTuple):
    df: Any = np.inf
    log_variances: Any = np.zeros(1)
    log_weights: Any = np.zeros(1)

    @property
    def _normal(self) -> bool:
        df = constant_value(pt.as_tensor(self.df))
        return df is not None and bool(np.isinf(df).all())

    @property
    def _mixed(self) -> bool:
        return np.asarray(constant_value(pt.as_tensor(self.log_weights))).size > 1

    @property
    def gaussian(self) -> bool:
        return self._normal and not self._mixed

    def logp(self, distance: Any, size: Any) -> Any:
        """At a squared Mahalanobis distance in `size` dimensions, for a scale matrix of 1."""
        size = pt.cast(size, "float64")
        if self._mixed:
            scaled = distance[..., None] * pt.exp(-self.log_variances)
            parts = Tails(pt.as_tensor(self.df)[..., None]).logp(scaled, size)
            return _log_sum(parts + self.log_weights - size / 2 * self.log_variances)
        if self._normal:
            return -0.5 * (distance + size * LOG_2PI)
        df = self.df
        constant = pt.gammaln((df + size) / 2) - pt.gammaln(df / 2) - size / 2 * pt.log(df * np.pi)
        return constant - (df + size) / 2 * pt.log1p(distance / df)

    def at(self, distance: np.ndarray, size: int) -> Any:
        """As `logp`, at a known distance."""
        return self.logp(pt.as_tensor(distance), size)

    def logcdf(self, z: Any) -> Any:
        if self._mixed:
            scaled = z[..., None] * pt.exp(-self.log_variances / 2)
            parts = Tails(pt.as_tensor(self.df)[..., None]).logcdf(scaled)
            return _log_sum(parts + self.log_weights)
        if self._normal:
            far = pt.log(pt.erfcx(-z / 2**0.5) / 2) - z**2 / 2
            return pt.switch(z < -1, far, pt.log1p(-pt.erfc(z / 2**0.5) / 2))
        tail = 0.5 * pt.betainc(self.df / 2, 0.5, self.df / (self.df + z**2))
        return pt.switch(z < 0, pt.log(tail), pt.log1p(-tail))

    def draw(self, size: Any, rng: Any) -> tuple[Any, Any]:
        """The next generator, and factors that turn standard normal draws into draws of this."""
        variance = pt.ones(size)
        if self._mixed:
            rng, index = pm.Categorical.dist(
                pt.exp(self.log_weights), size=size, rng=rng
            ).owner.outputs
            variance = pt.exp(self.log_variances.ravel()[index])
        if not self._normal:
            rng, square = pm.Gamma.dist(self.df / 2, self.df / 2, size=size, rng=rng).owner.outputs
            variance = variance / square
        return rng, pt.sqrt(variance)


def _log_sum(terms: Any) -> Any:
    top = terms.max(axis=-1, keepdims=True)
    return top[..., 0] + pt.log(pt.exp(terms - top).sum(axis=-1))


def mixing_grid(mixing: Any) -> tuple[np.ndarray, np.ndarray]:
    """Log nodes and log weights of a trapezoid rule for the hyperprior `mixing`."""
    if mixing is None:
        return np.zeros(1), np.zeros(1)
    invalid = Refused(
        "mixing must be an unnamed, positive, continuous scalar distribution with constant "
        "parameters, such as pm.InverseGamma.dist(0.5, 0.5)."
    )
    if not isinstance(mixing, pt.TensorVariable) or mixing.ndim or "float" not in mixing.dtype:
        raise invalid
    shared = [v for v in ancestors([mixing]) if isinstance(v, SharedVariable)]
    named = any(v.name and v.owner for v in ancestors([mixing]))
    if named or not shared or not all(isinstance(v.type, RandomType) for v in shared):
        raise invalid
    transform = _default_transform(mixing.owner.op, mixing) or pm.distributions.transforms.log
    u, inputs = pt.dscalar(), mixing.owner.inputs
    draw = Program([mixing, transform.forward(mixing, *inputs)], {u: 0.0}, {})
    draws, raw = draw(np.zeros(1000), rng=np.random.default_rng(0))
    if np.any(draws < 0):
        raise invalid
    low, centre, high = np.quantile(np.clip(raw, -600, 600), [0.16, 0.5, 0.84])
    # Nodes are as close as the hyperprior needs at its centre, and 0.2 apart in its far tails.
    s, closest = np.arange(-290, 291), min(0.2, (high - low) / 6)
    steps = 0.2 - (0.2 - closest) / np.cosh(s / 60) ** 2
    nodes = centre + 0.2 * s - (0.2 - closest) * 60 * np.tanh(s / 60)
    variance = transform.backward(u, *inputs)
    logp = pm.logp(mixing, variance) + transform.log_jac_det(u, *inputs)
    log_variances, log_weights = Program([pt.log(variance), logp], {u: centre}, {})(nodes)
    keep = np.isfinite(log_variances) & (log_weights > -200) & np.isfinite(log_weights)
    log_weights = (log_weights + np.log(steps))[keep]
    if abs(mass := np.logaddexp.reduce(log_weights)) > 1e-3:
        raise Refused(
            "mixing is too diffuse to integrate: it spans more than 40 orders of magnitude. Use a "
            "firmer hyperprior, or family='cauchy'."
        )
    return log_variances[keep], log_weights - mass
