"""What the plots show."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import pymc_ndc as ndc
from pymc_ndc._report.axes import evidence_axis, position

from ..helpers import (
    QUIET,
    labelled,
    regression_result,
    run,
)


def test_labels_stay_text():
    model = labelled(["<b>", r"$x_{ \bad$"])
    result = run("mu", model)
    assert "<b>" not in result._repr_html_()
    assert "&lt;b&gt;" in result._repr_html_()
    selection = ndc.select("mu", model=model, idata=result.idata, **QUIET)
    assert "<b>" in result.report()
    assert "<b>" not in selection._repr_html_()
    for ax in (
        ndc.plot_summary(ndc.summary(result.idata, model=model, **QUIET)),
        ndc.plot_inclusion(selection),
        ndc.plot_conditional(result),
        ndc.plot_spectrum(ndc.spectrum(result, [5, 20]), {"$a_{$": 1.0}),
    ):
        ax.figure.canvas.draw()  # bad mathematics would raise here
        assert any(r"\$x_{" in text.get_text() for text in [ax.title, *ax.get_yticklabels()])
    plt.close("all")


def test_the_spectrum_plot_shows_twice_the_log_odds_for_m1():
    curve, (_, ax) = ndc.spectrum(regression_result(), [1, 10, 100]), plt.subplots()
    assert ndc.plot_spectrum(curve, ax=ax) is ax
    np.testing.assert_allclose(ax.lines[0].get_ydata(), -2 * curve["log_ndc01"])
    assert ax.get_xscale() == "log"
    plt.close("all")


def drawn(logs01, which="y", **options):
    """The texts beside an axis, by where they are; and its ticks, by their labels."""
    _, ax = plt.subplots()
    evidence_axis(ax, which, position(logs01), **options)
    axis = getattr(ax, f"{which}axis")
    ticks = {label.get_text(): at for label, at in zip(axis.get_ticklabels(), axis.get_ticklocs())}
    texts = {" ".join(text.get_text().split()): text.xy[which == "y"] for text in ax.texts}
    plt.close("all")
    return texts, ticks


@pytest.mark.parametrize("which", "xy")
def test_bands_name_their_side_and_ticks_are_ratios_for_m1(which):
    texts, ticks = drawn([-5.5, 5.5], which)
    assert texts["strong for M0"] < texts["positive for M0"] < 0.5 < texts["positive for M1"]
    assert (ticks["10"], ticks["1"], ticks["1/10"]) == pytest.approx(np.log([100, 1, 0.01]))
    assert "scale compressed" not in texts


def test_a_change_of_scale_is_marked():
    texts, ticks = drawn([-3000, 2, np.inf, np.nan])
    assert texts["scale compressed"] == pytest.approx(ticks["1000"])
    assert ticks["$10^{100}$"] == pytest.approx(2 * np.log(1e100))
    assert any("for M0" in text for text in texts)


@pytest.mark.parametrize("logs01", [[1, 1], [-0.01, 0.02], [-2000, -2000.5], [40, 70], [np.nan]])
def test_any_stretch_has_ticks_and_a_side(logs01):
    texts, ticks = drawn(logs01, with_even=False)
    assert len(ticks) > 1 and any("for M" in text for text in texts)


def test_criteria_are_off_the_scale_of_tau():
    ax = ndc.plot_spectrum(ndc.spectrum(regression_result(), [1, 100]), {"bic": 1.0})
    [panel] = ax.child_axes
    assert not len(panel.get_xticks()) and panel.get_ylim() == ax.get_ylim()
    assert "BIC" in [text.get_text() for text in panel.texts]
    ax.figure.canvas.draw()
    assert panel.get_tightbbox().x1 <= ax.figure.bbox.x1
    plt.close("all")
