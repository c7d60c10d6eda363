import numpy as np
import pytest
from scipy import special, stats

from pymc_ndc._numerics.ratio.lattice import lattice


@pytest.mark.parametrize("size", [1, 3, 50])
def test_the_lattice_is_unbiased_with_two_nodes(size):
    rule = lattice(size)
    nodes, log_reference = rule.nodes(rule.draw(20_000, np.random.default_rng(0)), 2)
    means = (
        np.exp(
            special.logsumexp(
                stats.norm.logpdf(nodes, 0.3 / size).sum(axis=2) - log_reference, axis=1
            )
        )
        / 2
    )
    assert abs(means.mean() - 1) < 4 * stats.sem(means)


def test_every_node_has_the_same_nodes(rng):
    nodes = lattice(1).nodes(rng.normal(size=(1, 1)), 6)[0][0]
    again = np.sort(lattice(1).nodes(nodes, 6)[0][..., 0])
    np.testing.assert_allclose(again, np.tile(np.sort(nodes[:, 0]), (6, 1)))
