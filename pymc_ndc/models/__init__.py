"""Ready-made PyMC models: `linear`, and classical tests as pairs (M0, M1) for `compare`.

In each pair the prior's scale is the `pm.Data` named "tau". M1 has the effect under a name that
says what it is, and the tested parameter under the name "theta".
"""

from ._correlation import correlation
from ._counts import proportions, two_way_table
from ._linear import linear
from ._means import behrens_fisher, t_test

__all__ = ["behrens_fisher", "correlation", "linear", "proportions", "t_test", "two_way_table"]
