"""What the plots show."""

import matplotlib.pyplot as plt
import numpy as np

import pymc_ndc as ndc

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
