"""Waits for a GPU, as the tests' simulated one counts them. No real one is timed."""

import importlib
import sys
from collections.abc import Iterator
from pathlib import Path

from .figures import Figure


def measure() -> Iterator[Figure]:
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    waits = [step.total() for step in importlib.import_module("step_waits").of_built_ins()]
    yield Figure("training steps of the built-ins, with a simulated GPU", len(waits))
    yield Figure("the most waits for it in one of them", max(waits), at_most=1)
