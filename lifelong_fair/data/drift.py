"""Refuses new rows in which a whole column is in another unit, blank, or of unseen values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lifelong_fair.data.encoding import (
    CategoryColumn,
    EmbeddedColumn,
    Encoding,
    Media,
    NumericColumn,
    Usual,
)
from lifelong_fair.errors import DataError
from lifelong_fair.readers.spellings import positions_in

FAR = 20
"""How many times larger or smaller than the typical one a value must be to count as far."""
LEAST_ROWS = 10
Column = NumericColumn | CategoryColumn


def with_usual(encoding: Encoding, features: pd.DataFrame, task: np.ndarray) -> Encoding:
    """Notes what a run's own rows are like. It decides no input, so every task's rows count."""
    usual = {}
    for column in encoding.columns:
        values = features[column.name]
        is_known = _is_known(column, values)
        if isinstance(column, CategoryColumn):
            is_known &= _comes_again(values, task, (encoding.rare or {}).get(column.name, []))
        usual[column.name] = Usual(_least_share(is_known, task), *_sizes(column, values))
    return replace(encoding, usual=usual)


def widened(encoding: Encoding, features: pd.DataFrame, task: np.ndarray) -> Encoding:
    """Rows that have been learned are usual from then on."""
    usual = {}
    for column in encoding.columns:
        values, before = features[column.name], _usual(encoding, column)
        known = min(before.known, _least_share(_is_known(column, values), task, whole=False))
        low, high = before.low, before.high
        for rows in _members([task]) if high else ():
            if (own := _sizes(column, values.iloc[rows]))[1]:
                low, high = min(low, own[0]), max(high, own[1])
        usual[column.name] = Usual(known, low, high)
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
        filled = pd.Series(np.where(media[text.name].codes < 0, np.nan, 1))
        faults[text.name] = _faults(text, Usual(1, 0, 0), filled, members)
    for name, own in faults.items():
        for fault in own:
            raise DataError(
                f"Column {name!r} {fault} That would change the model's decisions. Mend "
                f"the column or, if the rows have truly changed so, use {flag}."
            )


def _faults(
    column: Column | EmbeddedColumn, usual: Usual, values: pd.Series, members: list[np.ndarray]
) -> Iterator[str]:
    is_known = _is_known(column, values)
    for rows in members:
        expected, known = usual.known * len(rows), int(is_known[rows].sum())
        if expected >= LEAST_ROWS and known < expected / 10:
            what = "is blank"
            if len(unseen := values.iloc[rows[~is_known[rows]]].dropna()):
                what = f"has a value that the model has not seen, such as {unseen.iloc[0]!r},"
            yield f"{what} in {len(rows) - known:,} of {len(rows):,} rows."
    if not usual.high:
        return
    sizes = np.abs(values.to_numpy(np.float64))
    for rows in members:
        own = sizes[rows][sizes[rows] > 0]  # Zero is the same in every unit.
        enough = max(LEAST_ROWS, 0.75 * len(own), 0.01 * len(rows))
        for way, is_far in (("smaller", own < usual.low), ("larger", own > usual.high)):
            if is_far.sum() >= enough:
                yield (
                    f"is over {FAR} times {way} than in training, as if in another unit: "
                    f"{is_far.sum():,} values are around {np.median(own):.3g}."
                )


def _usual(encoding: Encoding, column: Column) -> Usual:
    """For a model that noted nothing, wider limits follow from its encoding."""
    if encoding.usual is not None:
        return encoding.usual[column.name]
    known = float(not column.flags_missing)
    if isinstance(column, CategoryColumn):
        return Usual(known * (1 < len(column.categories) <= 50), 0, 0)
    high = FAR * float(np.hypot(column.mean, column.scale)) if column.scale else 0
    # The median is a person's value, and this may end up in an export.
    return Usual(known, *_outwards(abs(column.median) / FAR, high))


def _sizes(column: Column, values: pd.Series) -> tuple[float, float]:
    """Far values are also beyond nearly all of these, which may be of two very different kinds."""
    if isinstance(column, CategoryColumn) or not column.scale:
        return 0, 0
    sizes = np.abs(values.to_numpy(np.float64))
    if len(sizes := sizes[sizes > 0]) < LEAST_ROWS:
        return 0, 0
    least, typical, most = np.quantile(sizes, [0.02, 0.5, 0.98])
    return _outwards(min(least, typical / FAR), max(most, typical * FAR))


def _outwards(low: float, high: float) -> tuple[float, float]:
    """To powers of two, which are nobody's own values."""
    return (
        2 ** float(np.floor(np.log2(low))) if low else 0,
        2 ** float(np.ceil(np.log2(high))) if high else 0,
    )


def _is_known(column: Column | EmbeddedColumn, values: pd.Series) -> np.ndarray:
    if isinstance(column, CategoryColumn):
        return positions_in(column.categories, values.array) >= 0
    return np.array(values.notna())


def _comes_again(values: pd.Series, task: np.ndarray, rare: list[int]) -> np.ndarray:
    """By row. A name does not, nor a quarter that only one task is in."""
    codes, n_values = values.cat.codes.to_numpy(np.int64), len(values.cat.categories)
    pairs = np.unique((task.astype(np.int64) * n_values + codes)[codes >= 0])
    tasks = np.bincount(pairs % n_values, minlength=n_values)
    again = (tasks >= min(2, len(np.unique(task)))) & (n_values > 1)
    again[rare] = False
    return np.asarray(np.append(again, False)[codes])


def _least_share(is_known: np.ndarray, task: np.ndarray, whole: bool = True) -> float:
    """Over the tasks that are large enough to tell and, if `whole`, over all rows."""
    rows, known = np.bincount(task), np.bincount(task, is_known)
    shares = known[rows >= LEAST_ROWS] / rows[rows >= LEAST_ROWS]
    return round(float(shares.min(initial=is_known.mean() if whole else 1)), 2)


def _members(parts: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [rows for part in parts for rows in pd.Series(part).groupby(part).indices.values()]
