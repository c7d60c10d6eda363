"""Write api.md from the docstrings: python docs/make_api.py"""

import inspect
from pathlib import Path

import pymc_ndc as ndc


def _signature(function: object) -> str:
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def _entry(name: str, thing: object) -> str:
    call = ""
    if thing is ndc.UnitInformation:
        call = f"{name}(name, {_signature(thing.dist)[1:]}"
    elif inspect.isfunction(thing):
        call = name + _signature(thing)
    summary, _, rest = inspect.getdoc(thing).partition("\n\n")
    blocks = [f"## {name}", call and f"`{call}`", summary, rest and f"```text\n{rest}\n```"]
    return "\n\n".join(filter(None, blocks))


def render() -> str:
    things = {name: getattr(ndc, name) for name in ndc.__all__ if name != "models"}
    things |= {f"models.{name}": getattr(ndc.models, name) for name in ndc.models.__all__}
    introduction = (
        "# API reference\n\n"
        "Made from the docstrings by `python docs/make_api.py`. In the examples, `model` and "
        "`idata` are a\nregression with the slopes `beta[dose]` and `beta[age]`, and `result` is "
        "its test of `beta[age]`."
    )
    return "\n\n".join([introduction, *(_entry(*item) for item in things.items())]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render(), encoding="utf-8")
