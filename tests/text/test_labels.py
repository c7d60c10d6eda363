"""Labels, as they are printed and as they are typed."""

import datetime
from itertools import product

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pymc_ndc._errors import Refused
from pymc_ndc._text.parser import parse

DAYS = pd.date_range("2020-01-01", periods=2)
PAIRS = pd.MultiIndex.from_tuples([("a", 1), ("b", 2)])
AXES = {
    "floats": pd.Index([0.5, 2.0, 1e-7, -3.0]),
    "float32": pd.Index(np.float32([0.1, 0.2])),
    "integers": pd.Index([2**60, 2**60 + 1, -1]),
    "booleans": pd.Index([True, False]),
    "intervals": pd.interval_range(0, 10, 2),
    "left-closed": pd.interval_range(0, 10, 2, closed="left"),
    "timestamps": DAYS,
    "times": pd.date_range("2020-01-01", periods=3, freq="90min"),
    "zoned": DAYS.tz_localize("Asia/Tokyo"),
    "dates": pd.Index([datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)]),
    "months": pd.period_range("2020-01", periods=2, freq="M"),
    "durations": pd.to_timedelta([1, 36], "h"),
    "tuples": PAIRS,
    "categories": pd.CategoricalIndex(["male, 2nd", "a]", "[a", "a"]),
    "look-alikes": pd.Index(["é", "e\u0301", "a", " a", "'a'", "", ":", "1", "1.0"]),
}


def selected(text, *axes):
    return parse(text, {"v": [a if isinstance(a, pd.Index) else pd.Index(a) for a in axes]})


@pytest.mark.parametrize("kind", AXES)
def test_printed_labels(kind):
    index = AXES[kind]
    # ArviZ cannot stack pandas' own types.
    flat = index.to_numpy()
    draws = np.random.default_rng(0).normal(size=(2, 10, len(index), 2))
    data = xr.Dataset({"v": (("chain", "draw", "k", "j"), draws)}, {"k": flat, "j": ["p", "q"]})
    ours = [f"v[{label}, {j}]" for label in index for j in "pq"]
    for texts in (ours, az.summary(data, kind="stats").index):
        found = [selected(f"{text} > 0", index, ["p", "q"]).left.positions for text in texts]
        assert all(position.ndim == 0 for position in found)
        assert found == list(range(2 * len(index)))


@pytest.mark.parametrize(
    ("text", "axes", "positions"),
    [
        ("v[2]", [[0.5, 2.0]], 1),
        ("v[−1]", [[-1, 0]], 0),
        ("v[2020-01-02]", [DAYS], 1),
        ("v[2020-01-02]", [AXES["zoned"]], 1),
        ('v["2020-01-02T00:00"]', [AXES["dates"]], 1),
        ("v[FALSE]", [[True, False]], 1),
        ("v[(b,2)]", [PAIRS], 1),
        ("v[(5,10]]", [AXES["intervals"]], 1),
        ("v[ Zu\u0308rich ]", [["Bern", "Zürich"]], 1),
        ("v[-1]", [["a", "b", "c"]], 2),
        ("v[0]", [["a", "0"]], 1),
        ("v[0,1]", [range(2), range(2)], 1),
        ("v[a, b]", [["a, b", "a"], ["b", "c"]], 2),
        ("v[`a, b`]", [["a, b", "a"], ["b", "c"]], [0, 1]),
        ("v[:, b]", [range(2), ["a", "b"], range(2)], [[2, 3], [6, 7]]),
        ("v[`a`, `b, c`]", [["a, b", "a"], ["c", "b, c"]], 3),
    ],
)
def test_typed_labels(text, axes, positions):
    assert selected(text, *axes).positions.tolist() == positions


@pytest.mark.parametrize(
    ("text", "axes", "words"),
    [
        ("v[0]", [[1, 2]], "never a position"),
        ("v[-1]", [range(3)], "never a position"),
        ("v[1]", [[True, False]], "not a label"),
        ("v[2]", [["a", "b"]], "not a label"),
        ("v['0']", [["a", "b"]], "not a label"),
        ("v[2020-13-45]", [DAYS], "not a label"),
        ("v[a]", [["a", "b", "a"]], "no single element"),
        ("v[a, b, c]", [["a, b", "a"], ["c", "b, c"]], "backticks"),
        ("v[a]", [[]], "no elements"),
    ],
)
def test_refused_labels(text, axes, words):
    with pytest.raises(Refused, match=words):
        selected(text, *axes)


WORDS = st.text("ab1.,:[]() `'-<|é\u0301", max_size=5) | st.text(max_size=4)
LABELS = st.one_of(
    st.lists(kind, min_size=1, max_size=3, unique=True)
    for kind in (WORDS, WORDS, st.integers(), st.floats(allow_nan=False), st.dates())
)


@settings(max_examples=300)
@given(WORDS.filter(str.strip), st.lists(LABELS.map(pd.Index), min_size=1, max_size=3))
def test_every_printed_label_is_its_element(name, axes):
    texts = [f"{name}[{', '.join(map(str, cell))}]" for cell in product(*axes)]
    assume(len(set(texts)) == len(texts))
    for i, text in enumerate(texts):
        node = parse(text, {name: axes})
        assert (node.name, node.positions.tolist()) == (name, i)
