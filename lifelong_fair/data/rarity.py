"""Which values only a few people have, so that nothing that is handed on may hold them."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lifelong_fair.data.encoding import CategoryColumn, Encoding, NumericColumn
from lifelong_fair.readers.sheet import fold

FEW_PEOPLE = 10
_MANY_VALUES = 20
_PERSONAL = re.compile(
    r"((full|first|last|given|family|middle|sur|fore|user|applicant|borrower|client|customer|"
    r"employee|patient|person|student)[ _.-]?)?name|.*(e[ _.-]?mail|address|phone[ _.-]?n).*"
)
Rare = Mapping[str, Sequence[int]]
"""By column, the positions of its rare categories."""


def with_rare(
    encoding: Encoding, features: pd.DataFrame, group: np.ndarray, people: np.ndarray | None = None
) -> Encoding:
    """`features` are those that it was fitted to."""
    codes = {name: features[name].cat.codes.to_numpy() for name in encoding.categories}
    return replace(encoding, rare=rare_categories(encoding, codes, group, people))


def rare_categories(
    encoding: Encoding,
    codes: Mapping[str, np.ndarray],
    group: np.ndarray,
    people: np.ndarray | None = None,
) -> dict[str, list[int]]:
    """`codes` are each row's position among a column's categories, or -1.

    Without `people` a row is a person, and one with many rows shows in other ways: all are in one
    group, or the column is named as a person's. Among a few values, neither means much.
    """
    found = {}
    for name, categories in encoding.categories.items():
        own, size = codes[name].astype(np.int64), len(categories)
        holders = np.bincount(own[own >= 0], minlength=size)
        is_rare = (holders if people is None else _distinct(own, people, size)) < FEW_PEOPLE
        if people is None and size > _MANY_VALUES:
            is_rare |= bool(_PERSONAL.fullmatch(fold(name)))
            is_rare |= _distinct(own, group, size) < min(2, len(np.unique(group)))
        found[name] = np.flatnonzero(is_rare).tolist()
    return found


def _distinct(codes: np.ndarray, others: np.ndarray, size: int) -> np.ndarray:
    """For each code, how many different `others` its rows have."""
    pairs = pd.unique((pd.factorize(others)[0] * size + codes)[codes >= 0])
    return np.bincount(pairs % size, minlength=size)


def withheld(names: Sequence[str], rare: Collection[int]) -> list[str]:
    """Each rare one keeps its place, under a name that no data has."""
    hidden = set(rare)
    return [f"(withheld {at})" if at in hidden else name for at, name in enumerate(names)]


def without_rare_values(encoding: Encoding, rare: Rare) -> Encoding:
    """A rare category is then one that it has not seen."""
    columns = [
        replace(column, categories=withheld(column.categories, rare[column.name]))
        if isinstance(column, CategoryColumn)
        else _rounded(column)
        for column in encoding.columns
    ]
    return replace(encoding, columns=columns, rare={name: list(at) for name, at in rare.items()})


def _rounded(column: NumericColumn) -> NumericColumn:
    """A median is one person's value. So is a constant's mean, if the others' are blank."""
    if column.scale:
        digits = 1 - int(np.floor(np.log10(column.scale)))
        return replace(column, median=round(column.median, digits))
    value = float(f"{column.median:.2g}") if column.flags_missing else column.median
    return replace(column, median=value, mean=value)
