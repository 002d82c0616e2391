"""Prints each speed figure beside its target, as Markdown. Exits with 1 if one is missed."""

import argparse
import logging
import sys

import lifelong_fair as lf
from lifelong_fair.runner.devices import run_environment

from . import (
    debiasing,
    device,
    grid,
    growth,
    loops,
    oversized,
    page,
    pixels,
    ranking,
    rivals,
    small,
    streams,
)

PARTS = {
    "commands": small.commands,
    "multitask": small.multitask,
    "loops": loops.measure,
    "pixels": pixels.measure,
    "debiasing": debiasing.measure,
    "faruli": streams.faruli,
    "river": rivals.river,
    "avalanche": rivals.avalanche,
    "growth": growth.with_tasks,
    "rows": growth.with_rows,
    "device": device.measure,
    "saving": streams.saving,
    "limits": oversized.measure,
    "ranking": ranking.measure,
    "page": page.measure,
    "grid": grid.measure,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Any of {', '.join(PARTS)}. The default is all.")
    chosen, missed = parser.parse_args().parts or list(PARTS), False
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()!r}")
    logging.getLogger("lifelong_fair").setLevel(logging.ERROR)
    with run_environment(threads=1):
        # Or the first figure would pay for imports that torch makes late.
        lf.run("synthetic", "source_only", probes=False)
        for name in chosen:
            print(f"\n| {name} | measured | target |\n|---|--:|---|")
            try:
                for figure in PARTS[name]():
                    print(figure, flush=True)
                    missed |= figure.missed
            except lf.DataError as error:
                print(f"\nNot measured: {error}")
                missed = True
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
