"""Which values only a few people have, so that nothing that is handed on may hold them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lifelong_fair.data.encoding import CategoryColumn, Encoding, NumericColumn
from lifelong_fair.readers.columns.identifiers import is_personal

FEW_PEOPLE = 10
_MANY_VALUES = 20
# A scale at which every number gives the same input.
_FLAT = 1e30
Rare = Mapping[str, Sequence[int]]
"""By column, the positions of its rare categories. A number that few people have is one: 0."""


def with_rare(
    encoding: Encoding,
    features: pd.DataFrame,
    fitted: np.ndarray,
    group: np.ndarray,
    split_by: pd.Series | None = None,
) -> Encoding:
    """Its numbers were `fitted` to those rows of `features`. `split_by` has its column's name."""
    codes = {name: features[name].cat.codes.to_numpy() for name in encoding.categories}
    filled = {
        column.name: features[column.name].notna().to_numpy() - 1
        for column in encoding.columns
        if isinstance(column, NumericColumn) and column.flags_missing
    }
    own = None if split_by is None else split_by.iloc[fitted]
    rare = rare_values(encoding, codes, group, split_by)
    rare |= rare_values(encoding, {n: one[fitted] for n, one in filled.items()}, group[fitted], own)
    return replace(encoding, rare=rare, rare_rows=rows_with(rare, codes | filled))


def rare_values(
    encoding: Encoding,
    codes: Mapping[str, np.ndarray],
    group: np.ndarray,
    split_by: pd.Series | None = None,
) -> dict[str, list[int]]:
    """`codes` are each row's position among a column's categories, or -1.

    Unless the rows are split by person, one with many rows shows in other ways: all are in one
    unit of the split or in one group, or the column is named as a person's.
    """
    found, by_person = {}, split_by is not None and is_personal(str(split_by.name))
    for column in (column for column in encoding.columns if column.name in codes):
        if isinstance(column, NumericColumn) and not (column.median or column.scale):
            continue
        size = len(column.categories) if isinstance(column, CategoryColumn) else 1
        own = codes[column.name].astype(np.int64)
        is_rare = np.bincount(own[own >= 0], minlength=size) < FEW_PEOPLE
        if split_by is not None:
            is_rare |= _distinct(own, split_by.to_numpy(), size) < (FEW_PEOPLE if by_person else 2)
        if not by_person:
            is_rare |= size >= FEW_PEOPLE and is_personal(column.name)
        if not by_person and size > _MANY_VALUES:
            is_rare |= _distinct(own, group, size) < min(2, len(np.unique(group)))
        found[column.name] = np.flatnonzero(is_rare).tolist()
    return found


def rows_with(rare: Rare, codes: Mapping[str, np.ndarray]) -> dict[str, list[int]]:
    """By column that has any: how many rows have a rare value, and how many rows there are."""
    return {n: [int(np.isin(codes[n], at).sum()), len(codes[n])] for n, at in rare.items() if at}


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
        else (_flat if rare.get(column.name) else _rounded)(column)
        for column in encoding.columns
    ]
    noted = {name: list(at) for name, at in rare.items()}
    return replace(encoding, columns=columns, rare=noted, rare_rows=None)


def _flat(column: NumericColumn) -> NumericColumn:
    """Every number then gives the input that a blank gave."""
    of_a_blank = (column.median - column.mean) / column.scale if column.scale else 0
    return replace(column, median=0.0, mean=-of_a_blank * _FLAT, scale=_FLAT)


def _rounded(column: NumericColumn) -> NumericColumn:
    """A median is one person's value. So is a constant's mean, if the others' are blank."""
    if column.scale:
        digits = 1 - int(np.floor(np.log10(column.scale)))
        return replace(column, median=round(column.median, digits))
    value = float(f"{column.median:.2g}") if column.flags_missing else column.median
    return replace(column, median=value, mean=value)
