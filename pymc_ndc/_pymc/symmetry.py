"""Label switching: modes of a mixture's posterior that are copies of one another."""

import numpy as np

from .._numerics.density import spread_out
from .graph import ModelGraph, total
from .traces import Fit


def switchable(graph: ModelGraph, fit: Fit) -> list[str]:
    """Variables whose components can trade places at little cost, though no chain does so."""
    mixtures = [n for n in (graph.free | graph.observed).values() if "Mixture" in n.family]
    if not mixtures:
        return []
    feeding = graph.parents(*(node.dist for node in mixtures))
    draws = {name: spread_out(column, 32) for name, column in fit.draws.items()}
    log_density = [total(graph.terms().values())]
    [original] = graph.on_draws(log_density, draws)
    vectors = [name for name in graph.free if name in feeding and graph.shapes[name]]
    for count in {graph.shapes[name][-1] for name in vectors} & set(range(2, 13)):
        names = [name for name in vectors if graph.shapes[name][-1] == count]
        if any(graph.free[name].kind == "ordered" for name in names):
            continue
        order = [1, 0, *range(2, count)]
        [swapped] = graph.on_draws(log_density, draws | {n: draws[n][..., order] for n in names})
        gaps = np.hstack(
            [
                (fit.draws[n][..., 0] - fit.draws[n][..., 1]).reshape(len(fit.draws[n]), -1)
                for n in names
            ]
        )
        above = fit.by_chain(gaps > 0).mean(axis=1)
        if np.median(swapped - original) > -5 and np.any((above < 0.01) | (above > 0.99)):
            return names
    return []
