"""Label switching: modes of a mixture's posterior that are copies of one another."""

import numpy as np

from .._numerics.density import spread_out
from .graph import ModelGraph, total
from .traces import Fit

# The cost of a swap is a median over this many draws, and need only be rough.
SWAP_DRAWS = 32
# A longer last axis is taken for groups or rows, not for a mixture's components.
MAX_COMPONENTS = 12
# A swap that lowers the log density by more leads to a mode with under 1% of the height.
MAX_SWAP_COST = 5
# A chain with a smaller share of its draws in one of the two orders is not switching freely.
MIN_VISITS = 0.01


def switchable(graph: ModelGraph, fit: Fit) -> list[str]:
    """Variables whose first two components can swap at little cost, though a chain fails to."""
    mixtures = [n for n in (graph.free | graph.observed).values() if "Mixture" in n.family]
    if not mixtures:
        return []
    feeding = graph.parents(*(node.dist for node in mixtures))
    draws = {name: spread_out(column, SWAP_DRAWS) for name, column in fit.draws.items()}
    log_density = [total(graph.terms().values())]
    [original] = graph.on_draws(log_density, draws)
    vectors = [name for name in graph.free if name in feeding and graph.shapes[name]]
    for count in {graph.shapes[name][-1] for name in vectors} & set(range(2, MAX_COMPONENTS + 1)):
        names = [name for name in vectors if graph.shapes[name][-1] == count]
        if any(graph.free[name].kind == "ordered" for name in names):
            continue
        order = [1, 0, *range(2, count)]
        [swapped] = graph.on_draws(log_density, draws | {n: draws[n][..., order] for n in names})
        gaps = (fit.draws[name][..., 0] - fit.draws[name][..., 1] for name in names)
        above = fit.by_chain(np.hstack([x.reshape(len(x), -1) for x in gaps]) > 0).mean(axis=1)
        stuck = np.any((above < MIN_VISITS) | (above > 1 - MIN_VISITS))
        if stuck and np.median(swapped - original) > -MAX_SWAP_COST:
            return names
    return []
