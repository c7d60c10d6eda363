"""Every example in the README, the docs and the docstrings runs."""

import doctest
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest

import pymc_ndc as ndc

from .helpers import regression, regression_result

ROOT = Path(__file__).parent.parent
PAGES = {
    path.name: blocks
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", path.read_text(encoding="utf-8"), re.S))
}
PUBLIC = [getattr(ndc, name) for name in ndc.__all__] + [
    getattr(ndc.models, name) for name in ndc.models.__all__
]
WITH_EXAMPLES = [thing for thing in PUBLIC if ">>>" in thing.__doc__]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(
            page, marks=[pytest.mark.slow] * (page in ("from-r.md", "guide.md", "terms.md"))
        )
        for page in PAGES
    ],
)
def test_page(page):
    names = {}
    exec("\n".join(PAGES[page]), names)
    assert names["result"].reliable


@pytest.mark.parametrize("thing", WITH_EXAMPLES, ids=lambda thing: thing.__name__)
def test_docstring(thing):
    model, idata, *_ = regression()
    names = dict(np=np, pm=pm, ndc=ndc, model=model, idata=idata, result=regression_result())
    example = doctest.DocTestParser().get_doctest(thing.__doc__, names, thing.__name__, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example).failed == 0


@pytest.mark.slow
def test_the_readmes_first_command_prints_its_verdict():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    _, *arguments = shlex.split(re.search(r"&& (python -c .*)", readme)[1])
    done = subprocess.run([sys.executable, *arguments], capture_output=True, check=True, cwd=ROOT)
    assert b"Positive evidence for M1" in done.stdout


def test_the_api_reference_is_up_to_date():
    render = runpy.run_path(ROOT / "docs" / "make_api.py")["render"]
    assert (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == render()
