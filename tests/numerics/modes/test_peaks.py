import numpy as np
import pytest

from pymc_ndc._numerics.modes.peaks import find_peaks, fit_normal, non_negligible

from ..densities import cut, mixture, standard


def test_a_normal_has_no_other_peak(rng):
    draws, prior = rng.normal(size=(2, 256, 3))
    assert find_peaks(standard(3), draws, prior, rng) == []
    [peak] = find_peaks(standard(3), draws, prior, rng, even_one=True)
    assert peak.is_at(np.zeros(3))
    assert peak.metric.log_det == pytest.approx(0, abs=1e-6)


def test_a_mirror_image_is_found_with_its_width_and_mass(rng):
    density = mixture([[9, 9], [-9, -9]], [1, 4], [1, 0.1])
    own, other = find_peaks(density, rng.normal(9, 1, (256, 2)), np.full((256, 2), np.nan), rng)
    np.testing.assert_allclose(other.metric.centre, -9, atol=0.01)
    np.testing.assert_allclose(other.metric.scale, 0.1, rtol=0.01)
    # Both are fitted on the same noise, whose error cancels.
    assert other.log_mass - own.log_mass == pytest.approx(np.log(4), abs=0.01)


def test_no_normal_is_fitted_outside_the_support(rng):
    assert fit_normal(cut(standard(1), -2), rng.normal(size=(256, 1))) is None


def test_only_far_smaller_peaks_are_negligible(rng):
    x = rng.normal(size=(64, 1))
    large, small, tiny = (fit_normal(mixture([[0]], [mass]), x) for mass in (1, 1e-4, 1e-7))
    assert [p.log_mass for p in non_negligible([small, tiny], [large])] == [small.log_mass]
