import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pymc_ndc._method.hypothesis import Hypothesis
from pymc_ndc._numerics.box import Box

ENDS = st.lists(st.tuples(st.floats(-2, 1), st.floats(0.1, 3)), min_size=1, max_size=3)


@settings(max_examples=30)
@given(ENDS)
def test_a_hypothesis_and_its_complement_share_out_the_support(ends):
    lower, width = np.transpose(ends)
    size, pair = (
        len(ends),
        [Hypothesis([Box(lower, lower + width)], side) for side in (False, True)],
    )
    support = Box(np.full(size, -3.0), np.full(size, np.inf))
    points = np.random.default_rng(0).uniform(-4, 5, (500, size))
    counts = sum(box.holds(points) for h in pair for box in h.cells(support))
    np.testing.assert_array_equal(counts, support.holds(points))
    logs = [h.normal_log_mass(np.zeros(size), np.eye(size), Box.everything(size)) for h in pair]
    np.testing.assert_allclose(np.exp(logs).sum(), 1)
