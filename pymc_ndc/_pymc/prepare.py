"""From a model to an equivalent one that is better to work on. Here that is non-centring."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt

from .._numerics.density import spread_out
from .._numerics.sampling.hmc import MAX_DIVERGENT
from .graph import ModelGraph
from .node import Node
from .target import Part
from .traces import Fit

# Of so many draws, those with the smallest scale show what happens in the neck of a funnel.
DRAWS, IN_NECK = 1000, 50
# There, effects with more than this share of their prior's variance are not pinned by the data.
PRIOR_SHARE = 0.5


def _funnels(fit: Fit) -> list[str]:
    """Centred group effects that may be why a trace diverged."""
    graph = fit.graph
    if fit.checks.divergences <= MAX_DIVERGENT * fit.checks.draws:
        return []
    draws = {name: spread_out(column, DRAWS) for name, column in fit.draws.items()}

    def follows_its_prior(node: Node) -> bool:
        outputs = [pt.mean(node.normal_scale), node.without_centring().unconstrained.forward]
        scale, standard = graph.on_draws(outputs, draws)
        return bool(standard[np.argsort(scale)[:IN_NECK]].var(axis=0).mean() > PRIOR_SHARE)

    centred = (n for n in graph.free.values() if n.normal_scale is not None)
    return [n.name for n in centred if graph.parents(n.normal_scale) and follows_its_prior(n)]


def prepare(fit: Fit, parts: Sequence[Part] = (), null_fit: Fit | None = None) -> ModelGraph:
    """The fit's model, in the form in which `parts` are best tested. The fit's draws still serve.

    Effects are non-centred if either trace met their funnel, or if their scale is tested at zero,
    where they would have no density.
    """
    graph, tested = fit.graph, {part.name for part in parts}
    diverged = [*_funnels(fit), *(_funnels(null_fit) if null_fit else [])]
    bounded = {name for name, node in graph.free.items() if node.kind == "elementwise"}
    vanishing = {part.name for part in parts if np.any(part.null == 0)} & bounded
    nodes = []
    for name, node in graph.free.items():
        if node.normal_scale is not None:
            zero = name not in tested and bool(vanishing & graph.parents(node.normal_scale))
            nodes += [node.without_centring(zero)] if zero or name in diverged else []
    return graph.with_nodes(nodes)
