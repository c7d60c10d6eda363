"""A selection's model-averaged posterior, as a trace."""

from typing import Any

import numpy as np

from .._errors import Refused
from .._inputs import as_tree
from .._method.selection import Averaged, Search
from .._numerics.density import Unreliable
from .._numerics.ratio.bridged import TRACE
from .._pymc import traces
from .settings import working
from .submodels import SubModels
from .user_model import UserModel

# The draws are independent, and are split into chains only for the tools that expect some.
CHAINS = 4


def _like_the_trace(user: UserModel, draws: dict[str, np.ndarray]) -> Any:
    """With the Deterministics and the data that the user's own has, and as Bambi reports it."""
    graph, own = user.graph, as_tree(user.fit.trace)
    recorded = [v.name for v in graph.model.deterministics if v.name in own["posterior"].data_vars]
    derived = {name: graph.expression(name) for name in recorded}
    attrs = own["posterior"].attrs
    attrs = {key: attrs[key] for key in attrs if key.startswith("modeling_interface")}
    if user.formula and attrs:
        derived |= user.formula.reported(graph)
    values = graph.on_draws(list(derived.values()), draws) if derived else []
    tree = traces.build(graph, draws | dict(zip(derived, values)), CHAINS)
    tree["posterior"].attrs = attrs
    for name in {"observed_data", "constant_data"} & set(own.children):
        tree[name] = own[name].to_dataset().copy(deep=True)
    return tree


def averaged_trace(user: UserModel, search: Search, found: Averaged, seed: int) -> Any:
    assert isinstance(search.weigh, SubModels)
    rng = np.random.default_rng(seed)
    with working(user.settings, "Drawing from sub-models") as report:
        weigh = search.weigh.continued(rng, report)
        try:
            draws = search._replace(weigh=weigh).draws(found, TRACE, rng)
        except Unreliable as failure:
            raise Refused(f"There are no reliable model-averaged draws: {failure}") from None
    return _like_the_trace(user, draws)
