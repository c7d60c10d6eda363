import numpy as np
import pytest

from pymc_ndc._numerics.ratio.flow import Flow, Weights

from ..densities import standard


def test_the_flow_inverts_and_has_the_right_jacobian():
    rng, zeros = np.random.default_rng(0), Weights.zeros(3, 4)
    flow = Flow(zeros.like(0.2 * rng.normal(size=zeros.flat().size) * zeros.free()))
    w, score = rng.normal(size=(2, 1, 7))
    y, log_det = flow.forward(w)
    np.testing.assert_allclose(flow.inverse(y)[0], w)
    (above, up), (below, down) = (flow.forward(w + step * np.eye(7)) for step in (1e-6, -1e-6))
    jacobian = (above - below) / 2e-6
    assert np.linalg.slogdet(jacobian)[1] == pytest.approx(log_det[0])
    np.testing.assert_allclose(
        flow.point_gradient(w, score)[0], jacobian @ score[0] + (up - down) / 2e-6, atol=1e-6
    )
    np.testing.assert_allclose(flow.pushed_score(w, flow.point_gradient(w, score)), score)


def test_the_gradient_in_the_weights(rng):
    zeros, w = Weights.zeros(2, 3), rng.normal(size=(5, 5))
    flat, direction = 0.1 * rng.normal(size=(2, zeros.flat().size)) * zeros.free()

    def objective(step):
        y, log_det = Flow(zeros.like(flat + step * direction)).forward(w)
        return np.mean(standard(5).log(y) + log_det)

    flow = Flow(zeros.like(flat))
    slope = flow.weight_gradient(w, -flow.forward(w)[0]) @ direction
    assert slope == pytest.approx((objective(1e-6) - objective(-1e-6)) / 2e-6)
