"""Text cells as categories: one category however a value is spelt."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lifelong_fair.ingest.sheet import fold
from lifelong_fair.ingest.spellings import spelling


def natural_key(name: str) -> list[tuple[float, str]]:
    """Sorts by name, but with task 2 before task 10."""
    parts = re.findall(r"(^-?\d+(?:\.\d+)?$|\d+)|(\D+)", fold(name))
    return [*((float(digits or "inf"), text) for digits, text in parts), (-np.inf, name)]


@dataclass(frozen=True)
class Spelt:
    """A column's distinct cells as text, and each row's place among them; -1 for no cell."""

    texts: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, cells: pd.Series) -> "Spelt":
        codes, distinct = pd.factorize(cells)
        return cls([spelling(value) for value in distinct], codes)

    def values(self, blanks: Collection[str]) -> dict[str, str]:
        """By folded form and commonest first, the commonest spelling of each that is not blank."""
        counts = np.bincount(self.codes[self.codes >= 0], minlength=len(self.texts))
        shown: dict[str, str] = {}
        for at in sorted(range(len(self.texts)), key=lambda at: (-counts[at], self.texts[at])):
            if (key := fold(self.texts[at])) not in blanks:
                shown.setdefault(key, self.texts[at])
        return shown

    def named(self, names: Mapping[str, str]) -> pd.Categorical:
        """Categories in natural order. `names` are by folded form; any other cell is blank."""
        ordered = pd.Index(sorted(set(names.values()), key=lambda n: natural_key(fold(n))), str)
        slots = ordered.get_indexer([names.get(fold(text)) for text in self.texts])
        return pd.Categorical.from_codes(np.append(slots, -1)[self.codes], ordered)


def positions_in(known: Iterable[str], values: pd.Categorical) -> np.ndarray:
    """Each value's position in `known`, whatever its case; -1 if it is blank or not there."""
    index = pd.Index([fold(name) for name in known], dtype=object)
    slots = index.get_indexer([fold(name) for name in values.categories])
    positions: np.ndarray = np.append(slots, -1)[values.codes]
    return positions


def spelt_as(known: Iterable[str], values: pd.Categorical) -> pd.Categorical:
    """`values`, with those that are among `known` spelt as they are there."""
    names = {fold(name): name for name in known}
    return values.rename_categories(lambda name: names.get(fold(name), name))
