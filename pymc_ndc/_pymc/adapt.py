"""From a fit and a question to a model and draws for the method, refusing what cannot be tested."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import Refused
from .._method.sampling import Draws, Status
from .._numerics.density import spread_out, thinned
from .adapter import PyMCModel
from .coordinates import by_correlations, is_lkj
from .curved import CurvedSpace
from .linear import linearise
from .nesting import DeclaredNull
from .normalisers import examined, is_normalised, log_normaliser
from .prepare import prepare
from .prior import TestedPrior
from .space import ParameterSpace
from .structure import descendants
from .surface import SurfacePrior
from .symmetry import switchable
from .target import Part, label_of
from .traces import Fit

# A gradient is checked along this share of the way between two draws: short enough for a central
# difference to be exact, and long enough to have digits.
STEP = 1e-3
# Two densities that differ would do so at almost any of so many draws.
PROBES = 16
# M0's draws must come back from M1's coordinates to this tolerance, but for a few on a bound.
ROUND_TRIP, MIN_RETURNED = 1e-5, 0.999


def parameter_space(
    fit: Fit, parts: Sequence[Part] = (), audit: bool = True
) -> tuple[ParameterSpace, Draws]:
    """Coordinates that begin with the tested `parts`, and the fit's draws in them.

    The `audit` checks the density against PyTensor's, at two of the draws and at the null.
    """
    linear = linearise(fit.graph, parts, fit.draws) if parts else None
    graph = examined(fit.graph, linear.shapes if linear else (), fit.draws)
    nodes = [graph.free[name] for name in linear.shapes] if linear else []
    graph = graph.with_nodes(
        by_correlations(graph, node, fit.point()) for node in nodes if is_lkj(node)
    )
    space = ParameterSpace(graph, fit.draws, linear)
    z = space.encode(fit.draws)
    if parts and not linear:
        space = CurvedSpace(space, parts, z)
        z = space.chart.encode(z)
    points, ends = np.split(spread_out(z, 6), 2)
    steps = STEP * (ends - points)
    if parts and space.support.holds(space.null):
        points[-1, : space.tested] = space.null
    if audit and not space.audit(points, steps):
        return parameter_space(fit, parts)
    return space, Draws(fit.by_chain(z), fit.status, fit.checks)


def _check_reaches_data(space: ParameterSpace, label: str) -> None:
    graph, tested = space.graph, space.tested_vars
    if not descendants(graph, tested) & {*graph.observed, *graph.potentials}:
        raise Refused(
            f"The data cannot identify {label}: no observed variable depends on it. Test a "
            "parameter of the likelihood."
        )
    gone = {name for name in tested if not len(space.kept[name])}
    for name in (name for name, node in graph.free.items() if node.flat and name not in tested):
        readers = {key for key, term in graph.terms().items() if name in graph.parents(term)}
        if readers - {name} and readers - {name} <= gone:
            raise Refused(
                f"{name!r} has an improper prior and only the alternative uses it, so the evidence "
                "is undefined. Give it a proper prior."
            )


def _check_labels(space: ParameterSpace, fit: Fit, parts: Sequence[Part]) -> None:
    """Label switching does no harm to a test that treats all the components alike."""
    swapping = set(switchable(space.graph, fit)) & set(space.involved)
    if swapping and not all(p.whole and p.name in swapping and np.ptp(p.null) == 0 for p in parts):
        raise Refused(
            f"The data cannot identify {label_of(parts)}: the mixture's components can swap their "
            "labels. Order them with pm.distributions.transforms.ordered, or give them distinct "
            "priors."
        )


def _null_draws(model: PyMCModel, draws: Draws, null_fit: Fit) -> Draws:
    """M0's draws as M1's coordinates of φ. Variables that only M1 has start from its `draws`."""
    assert model.declared_null
    space, points = model.space, thinned(draws.points, len(next(iter(null_fit.draws.values()))))
    points[:, : space.tested] = model.null
    encoded = space.encode(space.decode(points) | null_fit.draws)
    for name in null_fit.draws:
        points[:, space.spans[name]] = encoded[:, space.spans[name]]
    decoded = space.decode(points)
    for name, column in null_fit.draws.items():
        same = np.isclose(decoded[name], column, ROUND_TRIP, 1e-9 * np.abs(column).max())
        if same.mean() < MIN_RETURNED:
            raise Refused(
                f"The null model is not nested in the model: it lets {name!r} take values that "
                "the model does not. Give it priors with the same support in both."
            )
    found = Draws(null_fit.by_chain(points[:, space.tested :]), null_fit.status, null_fit.checks)
    return found.at_most(Status.STARTS) if model.declared_null.orphans(space) else found


def adapt(
    fit: Fit,
    parts: Sequence[Part],
    rng: np.random.Generator,
    audit: bool,
    null_fit: Fit | None,
    at_point: bool = True,
) -> tuple[PyMCModel, Draws, Draws | None]:
    """The model in which `parts` are θ, and the fits' draws as its points.

    `null_fit` is of the user's own null model, which must be nested. It need have no draws.
    `at_point` says that M0 fixes θ, and does not only confine it.
    """
    null_fit = null_fit and prepare(null_fit)
    space, draws = parameter_space(prepare(fit, parts, null_fit), parts, audit)
    graph, tested, label = space.graph, set(space.tested_vars), label_of(parts)
    _check_reaches_data(space, label)
    _check_labels(space, fit, parts)
    # A constant that another prior lacks cancels, unless it depends on θ. Then this refuses it.
    for name in sorted(descendants(graph, tested) & set(graph.free) - tested):
        if not is_normalised(graph.free[name]):
            log_normaliser(graph, name, fit.draws, rng)
    kind: Any = SurfacePrior if isinstance(space, CurvedSpace) else TestedPrior
    prior = kind(space, draws.points, label, rng, at_point)
    if null_fit is None:
        return PyMCModel(prior, parts, fit.point(-1)), draws, None
    declared, z = DeclaredNull(null_fit.graph), thinned(draws.points, PROBES)
    z[:, : space.tested] = space.null
    if space.support.holds(space.null):
        declared.check_nested(prior, z)
    offset = declared.missing_constant(prior, z, fit.draws, rng)
    model = PyMCModel(prior, parts, fit.point(-1), declared, offset)
    return model, draws, _null_draws(model, draws, null_fit) if null_fit.draws else None
