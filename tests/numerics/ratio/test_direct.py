import numpy as np
import pytest

from pymc_ndc._numerics import budget
from pymc_ndc._numerics.density import UNIT
from pymc_ndc._numerics.importance.adaptive import importance_sample
from pymc_ndc._numerics.ratio.direct import DirectRatio, is_truncated

from ..densities import assert_close, contents, cut, log_gamma, standard


def sample_of(density, size, rng):
    return importance_sample(density, *rng.normal(size=(2, 256, size)), rng, peaks=[])


def test_the_ratio_grows_and_is_left_unchanged(rng):
    ratio = DirectRatio(sample_of(log_gamma(4), 1, rng), sample_of(UNIT, 0, rng), False)
    before = contents(ratio)
    grown = ratio.grown(2, rng)
    np.testing.assert_equal(contents(ratio), before)
    assert_close(grown.estimate, -np.log(6), ratio.estimate.mcse)
    assert ratio.null_draws(10, rng).shape == (10, 0)
    with budget.limited(1):
        assert ratio.grown(2, rng) is None


@pytest.mark.parametrize("edge", [0, np.inf])
def test_an_edge_is_seen(edge, rng):
    assert is_truncated(sample_of(cut(standard(1), edge), 1, rng)) == (edge == 0)
