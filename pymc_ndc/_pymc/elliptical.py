"""The radial shape of an elliptical prior: normal or Student-t, mixed over a grid of variances."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors, graph_inputs

from .._errors import Refused
from .._numerics.density import LOG_2PI
from .interpreter import Program, is_rng

# The next constants lay out `mixing_grid`, on the hyperprior's unconstrained scale. This many draws
# locate it, which need only be rough: the grid's total mass is checked afterwards.
PILOT_DRAWS = 1000
# A draw that underflowed or overflowed is put here, where exp is still finite.
MAX_LOG = 600
# A normal density changes over about 1 in its log variance, so this spacing resolves it.
MAX_SPACING = 0.2
# A narrower hyperprior gets this many steps across its central 68%: three to a standard deviation.
CENTRAL_STEPS = 6
# Nodes on each side, and about how many of them keep the finer spacing. They reach at least ±46,
# which is 40 orders of magnitude. Each node is a term in every evaluation of the prior.
SIDE_NODES, FINE_NODES = 290, 60
# Lighter nodes are dropped. It is so low because large variances, however light, make the tails.
MIN_LOG_WEIGHT = -200
# The grid's mass may miss 1 by this much: a tenth of the default Monte Carlo error of a result.
MAX_MASS_ERROR = 1e-3


def constant_value(graph: Any) -> np.ndarray | None:
    """The present value of a graph of constants and pm.Data; None if it is random."""
    graph = pt.as_tensor(graph)
    for leaf in graph_inputs([graph]):
        if is_rng(leaf) or not isinstance(leaf, Constant | SharedVariable):
            return None
    return np.asarray(Program([graph], {}, {}).examples[0])


class Tails(NamedTuple):
    """A standard elliptical distribution: a finite scale mixture of Student-t distributions.

    An infinite `df` makes the components normal. The defaults give the standard normal.
    """

    df: Any = np.inf
    log_variances: Any = np.zeros(1)
    log_weights: Any = np.zeros(1)

    @property
    def _normal(self) -> bool:
        df = constant_value(self.df)
        return df is not None and bool(np.isinf(df).all())

    @property
    def _mixed(self) -> bool:
        return np.asarray(constant_value(self.log_weights)).size > 1

    @property
    def gaussian(self) -> bool:
        return self._normal and not self._mixed

    def logp(self, distance: Any, size: Any) -> Any:
        """The log density at a squared Mahalanobis distance in `size` dimensions."""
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

    def logcdf(self, z: Any) -> Any:
        """The log distribution function in one dimension."""
        if self._mixed:
            scaled = z[..., None] * pt.exp(-self.log_variances / 2)
            parts = Tails(pt.as_tensor(self.df)[..., None]).logcdf(scaled)
            return _log_sum(parts + self.log_weights)
        if self._normal:
            # Both forms are exact. The one with erfcx does not underflow in the lower tail.
            far = pt.log(pt.erfcx(-z / 2**0.5) / 2) - z**2 / 2
            return pt.switch(z < -1, far, pt.log1p(-pt.erfc(z / 2**0.5) / 2))
        tail = 0.5 * pt.betainc(self.df / 2, 0.5, self.df / (self.df + z**2))
        return pt.switch(z < 0, pt.log(tail), pt.log1p(-tail))

    def given(self, distance: Any, size: int) -> tuple[Any, Tails]:
        """A factor on the scale, and the tails, once `size` other elements are at a distance."""
        df = self.df + size
        if not self._mixed:
            return (self.df + distance) / df, self._replace(df=df)
        scaled = distance * pt.exp(-self.log_variances)
        logs = Tails(self.df).logp(scaled, size) + self.log_weights - size / 2 * self.log_variances
        growth = 0 if self._normal else pt.log((self.df + scaled) / df)
        return 1.0, _Reweighted(df, self.log_variances + growth, logs - _log_sum(logs))

    def draw(self, size: Any, rng: Any) -> tuple[Any, Any]:
        """The next generator, and factors that turn standard normal draws into draws of this."""
        variance = pt.ones(size)
        if self._mixed:
            weights = pt.exp(self.log_weights)
            rng, index = pm.Categorical.dist(weights, size=size, rng=rng).owner.outputs
            variance = pt.exp(self.log_variances.ravel()[index])
        if not self._normal:
            rng, square = pm.Gamma.dist(self.df / 2, self.df / 2, size=size, rng=rng).owner.outputs
            variance = variance / square
        return rng, pt.sqrt(variance)


class _Reweighted(Tails):
    """A mixture whose weights depend on other variables."""

    @property
    def _mixed(self) -> bool:
        return True


class Ellipse(NamedTuple):
    """A vector less its centre, its scale matrix, and its tails."""

    offset: Any
    scale: Any
    tails: Tails

    def terms(self, size: int) -> list[Any]:
        """Those of its log density."""
        if size == 1:
            # A factorisation that fails at some points of a batch is slow, and this needs none.
            variance = self.scale.sum()
            return [self.tails.logp(self.offset.sum() ** 2 / variance, 1), -pt.log(variance) / 2]
        root = pt.linalg.cholesky(self.scale)
        distance = (pt.linalg.solve_triangular(root, self.offset, lower=True) ** 2).sum()
        return [self.tails.logp(distance, size), -pt.log(pt.diag(root))]


def tails_of(parameters: Sequence[Any]) -> Tails:
    """From a variable's parameters, without the axes that were added to broadcast them."""
    df, *grids = (parameter.ravel() for parameter in parameters)
    return Tails(df[0], *grids)


def _log_sum(terms: Any) -> Any:
    """Log-sum-exp over the last axis, stable without the help of PyTensor's rewrites."""
    top = terms.max(axis=-1, keepdims=True)
    return top[..., 0] + pt.log(pt.exp(terms - top).sum(axis=-1))


def mixing_grid(mixing: Any) -> tuple[np.ndarray, np.ndarray]:
    """Log variances and log weights of a trapezoid rule for the hyperprior `mixing`."""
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
    if named or not shared or not all(map(is_rng, shared)):
        raise invalid
    transform = _default_transform(mixing.owner.op, mixing) or pm.distributions.transforms.log
    u, inputs = pt.dscalar(), mixing.owner.inputs
    draw = Program([mixing, transform.forward(mixing, *inputs)], {u: 0.0}, {})
    draws, raw = draw(np.zeros(PILOT_DRAWS), rng=np.random.default_rng(0))
    if np.any(draws < 0):
        raise invalid
    low, centre, high = np.quantile(np.clip(raw, -MAX_LOG, MAX_LOG), [0.16, 0.5, 0.84])
    # The spacing grows smoothly from the centre outwards. `steps` is the derivative of `nodes`.
    s = np.arange(-SIDE_NODES, SIDE_NODES + 1)
    narrowing = MAX_SPACING - min(MAX_SPACING, (high - low) / CENTRAL_STEPS)
    steps = MAX_SPACING - narrowing / np.cosh(s / FINE_NODES) ** 2
    nodes = centre + MAX_SPACING * s - narrowing * FINE_NODES * np.tanh(s / FINE_NODES)
    variance = transform.backward(u, *inputs)
    logp = pm.logp(mixing, variance) + transform.log_jac_det(u, *inputs)
    log_variances, log_weights = Program([pt.log(variance), logp], {u: centre}, {})(nodes)
    keep = np.isfinite(log_variances) & (log_weights > MIN_LOG_WEIGHT) & np.isfinite(log_weights)
    log_weights = (log_weights + np.log(steps))[keep]
    if abs(mass := np.logaddexp.reduce(log_weights)) > MAX_MASS_ERROR:
        raise Refused(
            "mixing is too diffuse to integrate: it spans more than 40 orders of magnitude. Use a "
            "firmer hyperprior, or family='cauchy'."
        )
    return log_variances[keep], log_weights - mass
