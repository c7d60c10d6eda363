"""The package's layers import only downwards, and no modules import one another in a circle."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import pymc_ndc

ROOT = Path(pymc_ndc.__file__).parent
FILES = {".".join(p.relative_to(ROOT.parent).with_suffix("").parts): p for p in ROOT.rglob("*.py")}


def imported(module):
    """Anywhere in the file, so that an import inside a function counts too."""
    names = set()
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            names |= {base, f"{base}.__init__", *(f"{base}.{alias.name}" for alias in node.names)}
    return names


def test_there_is_no_import_circle():
    graph = {module: imported(module) & FILES.keys() - {module} for module in FILES}
    assert graph["pymc_ndc._result"] >= {"pymc_ndc._report.storage", "pymc_ndc._report.text"}
    assert set(TopologicalSorter(graph).static_order()) == set(FILES)


@pytest.mark.parametrize(
    ("layer", "allowed"),
    [("_numerics", {"_numerics"}), ("_method", {"_method", "_numerics", "_errors"})],
)
def test_the_lower_layers_know_no_pymc(layer, allowed):
    modules = [module for module in FILES if module.split(".")[1] == layer]
    names = {tuple(name.split(".")) for module in modules for name in imported(module)}
    assert not {name[0] for name in names} & {"pymc", "pytensor", "bambi", "nutpie"}
    assert {name[1] for name in names if name[0] == "pymc_ndc"} == allowed
    # Nor through any library that they use.
    script = (
        f"import sys, {', '.join(modules)}; assert not {{'pymc', 'pytensor'}} & {{*sys.modules}}"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT.parent)
