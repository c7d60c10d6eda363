"""Run the benchmarks and print their tables as Markdown: python -m benchmarks [part ...]"""

import argparse
import logging
import platform
import warnings

import pymc as pm

from . import (
    batches,
    calibration,
    calls,
    components,
    generated,
    modes,
    peers,
    planning,
    questions,
    scale,
    terms,
    timing,
    workers,
)
from .cases import EVERY_CASE

PARTS = {
    "peers": peers.run,
    "time": timing.run,
    "questions": questions.run,
    "terms": terms.run,
    "components": components.run,
    "calls": calls.run,
    "workers": workers.run,
    "scale": scale.run,
    "calibration": calibration.run,
    "modes": modes.run,
    "generated": generated.run,
    "batches": batches.run,
    "planning": planning.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {list(PARTS)}; by default all")
    parser.add_argument("--seed", type=int, default=200, help="the first data seed")
    parser.add_argument(
        "--cases", nargs="+", choices=EVERY_CASE, help="for peers, time and calibration"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown parts {sorted(unknown)}")
    for name in set(EVERY_CASE) - set(arguments.cases or EVERY_CASE):
        del EVERY_CASE[name]
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore")
    print(f"PyMC {pm.__version__}, Python {platform.python_version()}, seed {arguments.seed}")
    for part in arguments.parts or PARTS:
        print(f"\n## {part}\n", flush=True)
        PARTS[part](arguments.seed)


if __name__ == "__main__":
    main()
