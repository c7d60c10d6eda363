import numpy as np
import pytest

from pymc_ndc._numerics.density import Unreliable
from pymc_ndc._numerics.modes.peaks import fit_normal
from pymc_ndc._numerics.modes.search import separate, with_every_mode, with_every_peak, with_region
from pymc_ndc._numerics.sampling.posterior import Posterior

from ..densities import assert_mean, cut, mixture, standard, trusted


def searched(density, centre, rng, **options):
    """A posterior whose draws are all near one centre, and what the search makes of it."""
    posterior = trusted(density, centre + rng.normal(size=(4, 200, len(centre))))
    prior = rng.normal(0, 30, (256, len(centre)))
    return posterior, with_every_mode(posterior, prior, rng, **options)


def lattice_of_modes(size):
    centres = np.zeros((16, size))
    centres[:, :2] = 20 * np.indices((4, 4)).reshape(2, -1).T - 30
    return mixture(centres, np.ones(16)), centres


def test_one_mode_is_left_alone(rng):
    posterior, found = searched(standard(3), np.zeros(3), rng)
    assert found is posterior


def test_a_negligible_mode_is_left_out(rng):
    posterior, found = searched(mixture([[20, 0], [-20, 0]], [1, 1e-9]), [20, 0], rng)
    assert found is posterior


@pytest.mark.parametrize("width", [2, 1, 0.5])
def test_missed_modes_are_found_and_weighed(width, rng):
    density = mixture([[20, 0], [-20, 5], [0, 40]], [0.2, 0.5, 0.3], [1, 2, width])
    found = searched(density, [20, 0], rng)[1].sampled(2048, rng)
    assert (len(found.fold.modes), found.checks.failure) == (3, None)
    assert_mean(1.0 * (found.draws[..., 0] < -10), 0.5, 0.02)
    assert_mean(1.0 * (found.draws[..., 1] > 30), 0.3, 0.02)


def test_draws_of_a_negligible_mode_are_replaced(rng):
    found = searched(mixture([[20, 0], [-20, 0]], [1e-9, 1]), [20, 0], rng)[1]
    assert not found.fold.modes
    assert found.starts[:, 0].max() < -10


def test_a_hint_leads_to_a_mode_that_is_out_of_reach(rng):
    far = np.array([3e3, -7e3, 5e3])
    density = mixture([np.zeros(3), far], [1, 1], [1, 0.1])
    found = searched(density, np.zeros(3), rng, hints=[far + 0.1 * rng.normal(size=(64, 3))])[1]
    assert sorted(round(mode.centre[0]) for mode in found.fold.modes) == [0, 3000]


def test_too_many_modes_for_chains_are_refused(rng):
    density, centres = lattice_of_modes(2)
    with pytest.raises(Unreliable, match="more than 12 separate modes"):
        searched(density, centres[0], rng)


def test_too_many_peaks_are_refused_only_in_many_coordinates(rng):
    def peaks(size):
        density, centres = lattice_of_modes(size)
        origins = [centre + rng.normal(size=(64, size)) for centre in centres[::3]]
        return with_every_peak(density, origins, rng.normal(0, 30, (256, size)), rng)

    assert len(peaks(2)) == 16
    with pytest.raises(Unreliable, match="more than 12 separate modes"):
        peaks(4)


@pytest.mark.parametrize(("gap", "count"), [(4, 1), (12, 2)])
def test_peaks_are_separate_only_across_a_valley(gap, count, rng):
    density = mixture([[0], [gap]], [1, 1])
    peaks = [fit_normal(density, rng.normal(c, 0.3, (64, 1))) for c in (0, gap)]
    assert len(separate(peaks, density)) == count


def test_a_region_is_folded_in_if_it_has_mass(rng):
    density, draws = cut(mixture([[0], [30]], [1, 3]), 50), rng.normal(size=(256, 1))
    posterior = Posterior(density, draws)
    assert with_region(posterior, draws, draws + 100) is posterior
    found = with_region(posterior, draws, draws + 30).sampled(2048, rng)
    assert_mean(1.0 * (found.draws[..., 0] > 15), 0.75, 0.02)
