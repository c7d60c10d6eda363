import numpy as np
import pytest

from pymc_ndc._numerics.ratio.bridge import bridge


def test_bridge_with_unequal_samples(rng):
    value, mcse = bridge(
        [700 + 0.5 + rng.normal(size=(4, 250))], [700 - 0.5 + rng.normal(size=(4, 2000))]
    ).estimate()
    assert abs(value - 700) < 4 * mcse < 0.1


def test_overlap_is_one_for_equal_densities_and_zero_for_disjoint_ones():
    same = np.full((4, 50), 2.0)
    link = bridge([same], [same])
    assert (link.log_ratio, link.overlap) == pytest.approx((2, 1))
    link = bridge([same + np.inf], [same - np.inf])
    assert np.isnan(link.log_ratio)
    assert link.overlap == 0
