"""A curved set that is flat in some group effects, where those are written as mean + scale × z.

In the centred model it would be a plane, and the mean and the scale would keep their priors. To
get the same answer, the quantity is replaced by that plane's own linear function of the effects.
"""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from .._numerics.level_set import ON, LevelSet
from .graph import ModelGraph
from .interpreter import elemwise_name
from .linear import Values, is_non_centred, is_plain
from .probes import Probes
from .target import Part

# The sums nearest to the standard draws are the ones that can be effects. Each costs a gradient.
MAX_CANDIDATES = 6


@np.errstate(all="ignore")
def in_effects(
    graph: ModelGraph, probes: Probes, quantity: Any, found: LevelSet, draws: Values
) -> tuple[Any, float, float] | None:
    """A linear function of effects, 1 or -1 as it rises with the quantity, and its null value."""
    standard = {
        k for k in graph.parents(quantity) & set(draws) if is_non_centred(graph, [k], draws)
    }
    sums = [v for v in ancestors([quantity]) if elemwise_name(v) in ("Add", "Sub", "Mul")]
    sums = [v for v in sums if graph.parents(v) & standard and graph.parents(v) - standard]
    sums.sort(key=lambda v: sum(1 for _ in ancestors([v])))
    for effects in sums[:MAX_CANDIDATES] if len(found.points) else ():
        slopes = pytensor.grad(quantity, effects, disconnected_inputs="ignore")
        program = probes.program([effects.ravel(), slopes.ravel()], {})
        on_set, [weights, *_] = program(probes.unscaled(found.points))
        weights = weights / weights[np.abs(weights).argmax()]
        values, elsewhere = on_set @ weights, program(probes.unscaled(found.probes))[0] @ weights
        if not np.ptp(values) < ON * (elsewhere[: found.draws].std() + np.abs(values).max()):
            continue
        signs = np.sign((elsewhere - values[0]) * found.values)[np.abs(found.values) > found.noise]
        value, linear = float(values[0]), pt.dot(effects.ravel(), weights)
        part = Part("", np.zeros(1, int), [""], np.array([value]), False, linear)
        if is_plain(graph, [part], draws):
            # At a pole the sign turns, and then only an equality is the same set.
            return linear, signs.mean() if abs(signs.mean()) == 1 else np.nan, value
    return None
