"""Read a trace, check that it belongs to the model, and make new ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from .._errors import Refused
from .._inputs import as_tree
from .._method.sampling import Status
from .._numerics.density import spread_out
from .._numerics.sampling.chains import Checks
from .convergence import MAX_ROUNDED, assess
from .graph import ModelGraph, joint_terms_allowed, total
from .interpreter import Program, audit
from .node import substituted
from .space import ParameterSpace

# Statistics of samplers that leave the log density of a draw unrecorded or partial.
OTHER_SAMPLERS = {"accept", "nstep_in", "beta", "p_jump"}
# A Deterministic with more elements, such as each row's mean, adds nothing to R-hat but time.
MAX_DETERMINISTIC = 1000
# The recorded log densities are compared at so many draws, or at a quarter as many at least.
VERIFIED = 32
# They must agree at this share of them, since a draw near a bound has lost digits. The tolerances,
# relative and absolute, are those of a sum of many terms in double and in single precision.
MIN_AGREEING, DOUBLE, SINGLE = 0.7, (1e-6, 1e-3), (1e-4, 0.02)
# A mean gradient this many of its standard deviations from zero is as far from the posterior.
MAX_DISPLACEMENT = 1.5


@dataclass(frozen=True)
class Fit:
    """A model, and a trace's draws of its free variables, with chains joined into rows."""

    graph: ModelGraph
    trace: Any = None
    draws: dict[str, np.ndarray] = field(default_factory=dict)
    chains: int = 0
    # No better than STARTS, unless the recorded log densities show that they are this posterior's.
    status: Status = Status.STARTS
    checks: Checks = field(default_factory=Checks)

    def point(self, index: int = 0) -> dict[str, np.ndarray]:
        return {name: column[index] for name, column in self.draws.items()}

    def by_chain(self, points: np.ndarray) -> np.ndarray:
        return points.reshape(self.chains, -1, *points.shape[1:])


def _mismatch(argument: str, reason: str) -> Refused:
    return Refused(
        f"{argument} is a trace of another model or of other data: {reason}. Pass the trace that "
        "this model gave with the data that it holds now, or leave the trace out to sample anew."
    )


def _column(graph: ModelGraph, name: str, array: xr.DataArray, argument: str) -> np.ndarray:
    dims, shape = graph.dims(name), graph.shapes[name]
    array = array.transpose("chain", "draw", *(dims if set(dims) <= set(array.dims) else [...]))
    if array.shape[2:] != shape:
        raise _mismatch(argument, f"{name!r} has shape {array.shape[2:]} in it, not {shape}")
    for dim in set(dims) & set(array.indexes):
        labels, index = graph.coords.get(dim), array.indexes[dim]
        if labels is not None and index.is_unique and index.nlevels == 1:
            order = index.get_indexer(list(labels))
            if order.min(initial=0) >= 0 and np.any(np.diff(order) < 0):
                array = array.isel({dim: order})
    values = np.asarray(array.values, float).reshape(-1, *shape)
    if not np.isfinite(values.sum()):
        raise Refused(f"{argument} has missing or infinite draws of {name!r}. Drop those draws.")
    return values


def _check_data(graph: ModelGraph, tree: xr.DataTree, argument: str) -> bool:
    """Whether the trace records the data at all."""
    recorded = tree["observed_data"].data_vars if "observed_data" in tree else {}
    for name, values in graph.observations().items():
        if name in recorded:
            stored, own = np.asarray(recorded[name].values, float).ravel(), values.ravel()
            # A table may have been transposed, and any data stored in single precision.
            if values.ndim > 1:
                stored, own = np.sort(stored), np.sort(own)
            if stored.size != own.size or not np.allclose(
                stored, own, DOUBLE[0], 0, equal_nan=True
            ):
                raise _mismatch(argument, f"its observed values of {name!r} differ")
    return bool(recorded)


def _log_density(graph: ModelGraph, draws: Mapping[str, np.ndarray]) -> Program:
    """What PyMC's samplers record: the log density on their own unconstrained space."""
    spaces = [node.as_sampled for node in graph.free.values() if node.transform is not None]
    jacobians = [substituted(c.log_jacobian, {c.raw: c.forward}) for c in spaces]
    inputs = {graph.free[name].value: column[0] for name, column in draws.items()}
    return graph.program([total([*graph.terms().values(), *jacobians])], inputs)


def _rounded(graph: ModelGraph, fit: Fit) -> np.ndarray:
    """Which draws are too near a bound for their values to say how near."""
    rounded = np.zeros(len(next(iter(fit.draws.values()))), bool)
    for name, node in graph.free.items():
        if node.kind == "simplex" and np.mean(fit.draws[name] < 1e-290) > MAX_ROUNDED:
            raise Refused(
                f"Elements of {name!r} underflow to zero, so part of the posterior cannot be "
                "represented. Use a concentration of 0.1 or more."
            )
        if node.kind == "elementwise":
            [raw] = graph.on_draws([node.unconstrained.forward.ravel()], fit.draws)
            lower, upper = graph.limits(name, fit.point())
            rounded |= ~((lower <= raw) & (raw <= upper)).all(axis=1)
    return rounded


def _verify(
    graph: ModelGraph, fit: Fit, stats: xr.Dataset, kept: np.ndarray, argument: str
) -> bool:
    """Whether the recorded log densities are the model's, at some of the `kept` draws."""
    key = next((key for key in ("lp", "logp") if key in stats and stats[key].ndim == 2), None)
    if key is None or OTHER_SAMPLERS & set(stats.data_vars) or len(kept) < VERIFIED / 4:
        return False
    kept = spread_out(kept, VERIFIED)
    recorded = stats[key].transpose("chain", "draw").values.ravel()[kept]
    if not np.ptp(recorded) > 0:
        return False
    draws = {name: column[kept] for name, column in fit.draws.items()}
    program = _log_density(graph, draws)
    [computed] = program(*draws.values())
    single = any(node.value.dtype == "float32" for node in graph.free.values())
    rtol, atol = SINGLE if single else DOUBLE
    # Some samplers record the potential energy.
    gaps = min((np.abs(computed - sign * recorded) for sign in (1, -1)), key=np.nanmedian)
    if np.mean(gaps < rtol * np.abs(recorded) + atol) >= MIN_AGREEING:
        return True
    if graph.distrust(audit.wrong_values(program, *draws.values())):
        return _verify(graph, fit, stats, kept, argument)
    raise _mismatch(argument, f"its log densities are off by {np.nanmedian(gaps):.3g}")


def _check_location(graph: ModelGraph, fit: Fit, argument: str) -> None:
    """With nothing else to go by: over a posterior, the mean of the gradient is zero."""
    draws = {name: spread_out(column, 200) for name, column in fit.draws.items()}
    space = ParameterSpace(graph, draws)
    z = space.encode(draws)
    gradient = space.joint().with_gradient(z)[1]
    if np.any(np.abs(gradient.mean(axis=0)) > MAX_DISPLACEMENT * gradient.std(axis=0)):
        raise _mismatch(argument, "its draws lie outside this model's posterior")


def _scattered(graph: ModelGraph, draws: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Distinct starting points around draws that are too few, or that never moved."""
    space = ParameterSpace(graph, draws)
    z = spread_out(space.encode(draws), 256)
    return space.decode(
        z + 1e-3 * (np.abs(z) + 1e-9) * np.random.default_rng(0).normal(size=z.shape)
    )


def _by_chain(group: xr.Dataset) -> xr.Dataset:
    """A group with the dimensions chain and draw, even if it was stacked or cut to one chain."""
    if "sample" in group.dims:
        index = group.indexes.get("sample")
        if index is not None and index.nlevels == 2 and len(index) == np.prod(index.levshape):
            return group.unstack("sample")
        group = group.drop_vars(["sample", "chain", "draw"], errors="ignore").rename(sample="draw")
    return (
        group if "chain" in group.dims or "draw" not in group.dims else group.expand_dims("chain")
    )


def _aligned(stats: xr.Dataset, posterior: xr.Dataset) -> tuple[xr.Dataset, bool]:
    """The statistics of the posterior's draws, and whether there was no doubt which they are."""
    dims = ("chain", "draw")
    if all(
        dim in stats.dims and stats[dim].variable.equals(posterior[dim].variable) for dim in dims
    ):
        return stats, True
    try:
        return stats.sel({dim: posterior[dim].values for dim in dims}), False
    except KeyError, ValueError, pd.errors.InvalidIndexError:
        return xr.Dataset(), False


def _monitored(posterior: xr.Dataset, fit: Fit) -> list[np.ndarray]:
    """Every free variable, and the Deterministics."""
    others = [
        array.transpose("chain", "draw", ...).values
        for name, array in posterior.data_vars.items()
        if name not in fit.draws and array.dtype.kind == "f" and {"chain", "draw"} <= {*array.dims}
        if array.size <= MAX_DETERMINISTIC * fit.chains * posterior.sizes["draw"]
    ]
    return [*map(fit.by_chain, fit.draws.values()), *others]


def read(graph: ModelGraph, trace: Any, argument: str = "idata", adapter: Any = None) -> Fit:
    """`adapter` turns the posterior as stored into that of the model's own variables."""
    tree = as_tree(trace, argument)
    if "posterior" not in tree:
        raise Refused(f"{argument} has no posterior group. Pass what pm.sample returns.")
    stats = tree["sample_stats"].to_dataset() if "sample_stats" in tree else xr.Dataset()
    posterior, stats = _by_chain(tree["posterior"].to_dataset()), _by_chain(stats)
    if not posterior.sizes.get("draw") or not posterior.sizes.get("chain"):
        raise Refused(f"{argument} has no draws.")
    posterior = adapter(posterior) if adapter else posterior
    if missing := [name for name in graph.free if name not in posterior]:
        raise _mismatch(argument, f"it has no draws of {missing}")
    has_data = _check_data(graph, tree, argument)
    draws = {name: _column(graph, name, posterior[name], argument) for name in graph.free}
    stats, certain = _aligned(stats, posterior)
    divergences = int(stats["diverging"].sum()) if "diverging" in stats else 0
    fit = Fit(graph, trace, draws, posterior.sizes["chain"])
    rounded = _rounded(graph, fit)
    # A trace with the discrete latents records another density, if any.
    latents = sorted(graph.summed.intersection(posterior.data_vars))
    try:
        verified = not latents and _verify(graph, fit, stats, np.flatnonzero(~rounded), argument)
    except Refused:
        if certain and not graph.summed:
            raise
        # The draws may have been renumbered, so that the statistics are those of others. Or the
        # latents were sampled, but not kept.
        verified, has_data = False, has_data and certain
    if not (verified or has_data or rounded.any()):
        _check_location(graph, fit, argument)
    if all(len(np.unique(spread_out(x, 4), axis=0)) < 4 for x in draws.values()):
        return Fit(graph, trace, _scattered(graph, draws), 1)
    if latents:
        # Steps that alternate with a latent's can stick at one of its values and still pass, and
        # their failures say nothing of the smooth posterior. So they only start new chains.
        return replace(fit, checks=Checks(failure=f"{latents[0]!r} is summed out"))
    checks = assess(_monitored(posterior, fit), divergences, rounded.mean())
    status = Status.FAILED if checks.failure else Status.CONVERGED if verified else Status.STARTS
    return replace(fit, status=status, checks=checks)


def _recordable(graph: ModelGraph) -> list[str] | None:
    """The variables for a trace, if a Deterministic's shape is not that of its dimensions."""
    model = graph.model
    labelled = [v.name for v in model.deterministics if v.name in model.named_vars_to_dims]
    if not labelled:
        return None
    values = graph.evaluate(list(map(graph.expression, labelled)), graph.typical_point())
    misshapen = {
        name
        for name, value in zip(labelled, values)
        for dim, length in zip(graph.dims(name), value.shape)
        if graph.coords.get(dim) is not None and len(graph.coords[dim]) != length
    }
    every = [*graph.free, *(v.name for v in model.deterministics)]
    return [name for name in every if name not in misshapen] if misshapen else None


def _for_the_copy(graph: ModelGraph, initvals: Any) -> Any:
    """pm.sample's initvals by name, without those of variables that were summed out."""
    if not isinstance(initvals, Mapping):
        return initvals and [_for_the_copy(graph, of_chain) for of_chain in initvals]
    named = {getattr(key, "name", key): value for key, value in initvals.items()}
    return {name: value for name, value in named.items() if name not in graph.summed}


def sample(
    graph: ModelGraph,
    seed: int,
    progressbar: bool,
    backend: str | None,
    arguments: Mapping[str, Any],
) -> Any:
    defaults: dict[str, Any] = {
        "chains": 4,
        "compute_convergence_checks": False,
        "quiet": not progressbar,
    }
    defaults["var_names"] = _recordable(graph)
    settings: dict[str, Any] = defaults | {"backend": backend} | dict(arguments)
    if graph.summed and "initvals" in settings:
        settings["initvals"] = _for_the_copy(graph, settings["initvals"])
    try:
        with joint_terms_allowed(bool(graph.summed)):
            trace = pm.sample(
                model=graph.model, random_seed=seed, progressbar=progressbar, **settings
            )
    except RuntimeError as error:
        # PyMC's SamplingError is one, and nutpie has no class of its own.
        if "nitial" not in str(error):
            raise
        raise Refused(
            "pm.sample found no starting point at which the model is defined. Pass initvals= that "
            "are near the data."
        ) from error
    posterior = trace["posterior"]
    # pm.sample swallows an interrupt and returns what it has.
    if posterior.sizes["draw"] < settings.get("draws", 1000) or (
        posterior.sizes["chain"] < (settings["chains"] or 1)
    ):
        raise KeyboardInterrupt
    return trace


def build(graph: ModelGraph, draws: Mapping[str, np.ndarray], chains: int) -> xr.DataTree:
    """A trace of the given rows of draws."""
    variables = {
        name: (("chain", "draw", *graph.dims(name)), x.reshape(chains, -1, *x.shape[1:]))
        for name, x in draws.items()
    }
    posterior = xr.Dataset(variables)
    labels = {
        dim: np.arange(size) if graph.coords.get(dim) is None else list(graph.coords[dim])
        for dim, size in posterior.sizes.items()
    }
    labels = {dim: values for dim, values in labels.items() if np.ndim(values) == 1}
    return xr.DataTree.from_dict({"posterior": posterior.assign_coords(labels)})
