"""Refuses new rows in which a whole column is in another unit, blank, or coded otherwise."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lifelong_fair.data.encoding import CategoryColumn, Encoding, Media, NumericColumn, Usual
from lifelong_fair.errors import DataError, listed
from lifelong_fair.readers.pitfalls.examine import are_codes_for
from lifelong_fair.readers.pitfalls.units import FAR, LEAST_ROWS, limits_of, other_unit, outwards
from lifelong_fair.readers.spellings import positions_in

Column = NumericColumn | CategoryColumn
Members = list[np.ndarray]
"""The positions of each part's rows."""
_NEARLY_ALL = 0.9


def with_usual(encoding: Encoding, features: pd.DataFrame, task: np.ndarray) -> Encoding:
    """Notes what a run's own rows are like. It decides no input, so every task's rows count."""
    usual, tasks = {}, _members([task])
    for column in encoding.columns:
        values = features[column.name]
        filled = _least_share(values.notna(), tasks, values.notna().mean())
        if isinstance(column, CategoryColumn):
            rare = (encoding.rare or {}).get(column.name, [])
            usual[column.name] = Usual(filled, 0, 0, _is_fixed(values, tasks, rare))
        else:
            parts = [values.to_numpy(np.float64)[rows] for rows in tasks if column.scale]
            usual[column.name] = Usual(filled, *limits_of(*parts))
    return replace(encoding, usual=usual)


def widened(encoding: Encoding, features: pd.DataFrame, task: np.ndarray) -> Encoding:
    """Rows that have been learned are usual from then on."""
    usual, tasks = {}, _members([task])
    for column in encoding.columns:
        values = features[column.name]
        filled, low, high, is_fixed = _usual(encoding, column)
        if isinstance(column, CategoryColumn):
            is_known = positions_in(column.categories, values.array) >= 0
            is_fixed &= _least_share(is_known | values.isna(), tasks) >= _NEARLY_ALL
        elif high and (own := limits_of(*(values.to_numpy(np.float64)[at] for at in tasks)))[1]:
            low, high = min(low, own[0]), max(high, own[1])
        usual[column.name] = Usual(_least_share(values.notna(), tasks, filled), low, high, is_fixed)
    return replace(encoding, usual=usual)


def refuse_drift(
    encoding: Encoding, features: pd.DataFrame, media: Media, parts: Sequence[np.ndarray], flag: str
) -> None:
    """Each of `parts` divides the rows, as into files or tasks, since one may be wrong alone."""
    members = [np.arange(len(features)), *_members([p for p in parts if len(np.unique(p)) > 1])]
    faults = {
        column.name: _faults(column, _usual(encoding, column), features[column.name], members)
        for column in encoding.columns
    }
    for text in (one for one in encoding.embedded if not one.flags_missing):
        faults[text.name] = _blanks(media[text.name].codes >= 0, 1, members)
    for name, own in faults.items():
        for fault in own:
            raise DataError(
                f"Column {name!r} {fault} That would change the model's decisions. Mend "
                f"the column or, if the rows have truly changed so, use {flag}."
            )


def _faults(column: Column, usual: Usual, values: pd.Series, members: Members) -> Iterator[str]:
    is_filled = values.notna().to_numpy()
    yield from _blanks(is_filled, usual.filled, members)
    if isinstance(column, NumericColumn):
        for own in (values.to_numpy(np.float64)[rows] for rows in members):
            if far := other_unit(own, (usual.low, usual.high)):
                yield f"is {far} than in training, as if in another unit."
        return
    is_known = positions_in(column.categories, values.array) >= 0
    for rows in (rows[is_filled[rows]] for rows in members):
        if len(rows) >= LEAST_ROWS and is_known[rows].mean() < 0.1:
            unseen = pd.Index(values.iloc[rows[~is_known[rows]]].unique().tolist())
            is_recoded = len(unseen) > 1 and are_codes_for(pd.Index(column.categories), unseen)
            if usual.is_fixed or is_recoded:
                yield f"has {listed(unseen, 3)}, and in training {listed(column.categories, 3)}."


def _blanks(is_filled: np.ndarray, share: float, members: Members) -> Iterator[str]:
    for rows in members:
        expected, filled = share * len(rows), int(is_filled[rows].sum())
        if expected >= LEAST_ROWS and filled < expected / 10:
            yield f"is blank in {len(rows) - filled:,} of {len(rows):,} rows."


def _usual(encoding: Encoding, column: Column) -> Usual:
    """For a model that noted nothing, wider limits follow from its encoding."""
    if encoding.usual is not None:
        return encoding.usual[column.name]
    filled = float(not column.flags_missing)
    if isinstance(column, CategoryColumn) or not column.scale:
        return Usual(filled, 0, 0)
    high = FAR * float(np.hypot(column.mean, column.scale))
    # The median is a person's value, and this may end up in an export.
    return Usual(filled, *outwards(abs(column.median) / FAR, high))


def _is_fixed(values: pd.Series, tasks: Members, rare: list[int]) -> bool:
    """Whether several tasks all have the same values, unlike quarters, or branches' own towns."""
    codes = values.cat.codes.to_numpy()
    tasks = [rows for rows in tasks if len(rows) >= LEAST_ROWS]
    shared = set(range(len(values.cat.categories))) - set(rare)
    shared = shared.intersection(*(np.unique(codes[rows]).tolist() for rows in tasks))
    is_shared = np.isin(codes, [-1, *shared])
    return min(len(tasks), len(shared)) > 1 and _least_share(is_shared, tasks) >= _NEARLY_ALL


def _least_share(holds: pd.Series | np.ndarray, tasks: Members, most: float = 1) -> float:
    """Over the tasks that are large enough to tell."""
    shares = (np.asarray(holds)[rows].mean() for rows in tasks if len(rows) >= LEAST_ROWS)
    return round(float(min([most, *shares])), 2)


def _members(parts: Sequence[np.ndarray]) -> Members:
    return [rows for part in parts for rows in pd.Series(part).groupby(part).indices.values()]
