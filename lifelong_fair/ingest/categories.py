"""Text cells as categories: one category however a value is spelt."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from lifelong_fair.ingest.sheet import fold, tidy

BLANKS = frozenset(
    {"", "?", "-", "--", ".", "\u2013", "\u2014", "na", "n/a", "n.a", "nan", "nat", "<na>", "null"}
    | {"\\n", "#n/a", "#na", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
)
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")
_DECIMAL = re.compile(r"(-?\d+)[.,](\d{1,2}|\d{4,})")


def spelling(value: object) -> str:
    """A value as text, in which 1.0 and 1,0 are 1, and 2,50 is 2.5."""
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return str(value.date())
    text = tidy(value)
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    if (decimal := _DECIMAL.fullmatch(text)) and "," in text:
        return f"{decimal[1]}.{decimal[2]}"
    return text


def natural_key(name: str) -> list[tuple[float, str]]:
    """Sorts by name, but with task 2 before task 10."""
    parts = re.findall(r"(^-?\d+(?:\.\d+)?$|\d+)|(\D+)", fold(name))
    return [*((float(digits or "inf"), text) for digits, text in parts), (-np.inf, name)]


def categorise(cells: pd.Series, blanks: Collection[str], na_may_be_a_name: bool) -> pd.Categorical:
    """Categories in natural order, each under its commonest spelling."""
    codes, distinct = pd.factorize(cells)
    spelt = [spelling(value) for value in distinct]
    keys = [fold(text) for text in spelt]
    filled = (text for text, key in zip(spelt, keys, strict=True) if key not in blanks)
    if na_may_be_a_name and all(map(_is_code, filled)):
        blanks = set(blanks) - {"na"}
    counts = np.bincount(codes[codes >= 0], minlength=len(spelt))
    shown: dict[str, str] = {}
    for at in sorted(range(len(spelt)), key=lambda at: (-counts[at], spelt[at])):
        if keys[at] not in blanks:
            shown.setdefault(keys[at], spelt[at])
    ordered = sorted(shown, key=natural_key)
    slots = np.append(pd.Index(ordered, dtype=object).get_indexer(keys), -1)
    return pd.Categorical.from_codes(slots[codes], pd.Index([shown[k] for k in ordered], dtype=str))


def _is_code(value: str) -> bool:
    """Beside EU and APAC, NA is North America, not a blank."""
    return bool(re.fullmatch(r"[A-Z]{2,5}", value)) and value not in ("TRUE", "FALSE", "YES")


def positions_in(known: Iterable[str], values: pd.Categorical) -> np.ndarray:
    """Each value's position in `known`, whatever its case; -1 if it is blank or not there."""
    index = pd.Index([fold(name) for name in known], dtype=object)
    slots = index.get_indexer([fold(name) for name in values.categories])
    positions: np.ndarray = np.append(slots, -1)[values.codes]
    return positions
