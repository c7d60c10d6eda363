"""A table keeps the row of a test that has no answer."""

import pytest

import pymc_ndc as ndc

from ..helpers import (
    QUIET,
    regression,
)


def test_a_table_catches_refusals_and_no_bug(monkeypatch):
    def fail(*_, **__):
        raise ValueError("a bug")

    for module in ("pipeline", "data_sets"):
        monkeypatch.setattr(f"pymc_ndc._api.{module}.adapt", fail)
    model, trace, _, y = regression()
    with pytest.raises(ValueError, match="a bug"):
        ndc.summary(trace, model=model, **QUIET)
    with pytest.raises(ValueError, match="a bug"):
        ndc.for_each([{"response": y}], "beta", model=model, **QUIET)
