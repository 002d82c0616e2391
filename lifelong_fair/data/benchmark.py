"""What a benchmark is."""

from dataclasses import dataclass
from typing import ClassVar

from lifelong_fair.data.table import TaskTable
from lifelong_fair.errors import DataError
from lifelong_fair.options import Configurable


@dataclass(frozen=True, kw_only=True)
class About:
    """Where a benchmark's data comes from, and what to bear in mind when citing its figures."""

    source: str = ""
    licence: str = ""
    citation: str = ""
    weaknesses: str = ""


class Benchmark(Configurable):
    """Base of every benchmark. Typed constructor arguments become flags and config keys."""

    about: ClassVar[About] = About()

    def load(self) -> TaskTable:
        """All rows, with their labels. The runner splits, encodes and hides them."""
        raise DataError(f"{type(self).__name__} defines no load().")
