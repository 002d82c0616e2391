"""Finds people who have several rows, and so could be on both sides of the split.

The rows of one person have one group, and tend to have one label. Rows that share a branch, a
postcode or a few coarse values agree in those little more than any rows do.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from lifelong_fair.metrics.kinds import KINDS
from lifelong_fair.readers.cells import Cells
from lifelong_fair.readers.columns.identifiers import (
    FEW_IDS,
    could_be_numbering,
    may_name_people,
    names_people,
    people_in,
    plain_cells,
)
from lifelong_fair.readers.doubts import FEW_PEOPLE, PEOPLE, SAME_ROWS, Doubt
from lifelong_fair.readers.sheet import fold
from lifelong_fair.readers.task_table import TaskTable

# Agreement, from 0 for that of any rows to 1 for always.
SAME, ALIKE = 0.9, 0.2
_MANY, _MANY_SHARE, _PAIRS_PER_KEY, _SENTENCE_WORDS = 10, 0.01, 3, 5
_MOST_ROWS_EACH = 100


def are_many(repeats: int, rows: int) -> bool:
    return repeats >= max(_MANY, _MANY_SHARE * rows)


def kappa(differing: int, by_chance: float) -> float:
    """Cohen's, less its noise, from how many pairs differ and how many would by chance."""
    return float(1 - (differing + np.sqrt(differing) + 0.25) / by_chance) if by_chance else 0.0


class _Repeats:
    """Pairs of labelled rows with one key, and that the split may part. A key of -1 is blank."""

    def __init__(self, keys: np.ndarray, table: TaskTable) -> None:
        # Shuffled, since neighbours in a sorted file agree in whatever it is sorted by.
        rows = np.flatnonzero((keys >= 0) & ~np.isnan(table.label))
        rows = rows[np.bincount(keys[rows])[keys[rows]] > 1]
        rows = rows[np.lexsort((np.random.PCG64(0).random_raw(len(rows)), keys[rows]))]
        one, other = rows[:-1], rows[1:]
        is_pair = keys[one] == keys[other]
        if table.people is not None:
            is_pair &= table.people[one] != table.people[other]
        one, other = one[is_pair], other[is_pair]
        self.table, self.count = table, len(one)
        is_varied = len(np.unique(keys[one])) >= _MANY
        self.are_many = is_varied and are_many(self.count, int(table.labels_by_task.sum()))
        # Or one value that stands for "none" would outweigh all the others.
        is_counted = np.arange(len(one)) - keys[one].searchsorted(keys[one]) < _PAIRS_PER_KEY
        self.one, self.other = one[is_counted], other[is_counted]

    @cached_property
    def group(self) -> float:
        return self._agreement(self.table.group.codes, self.table.task.codes)

    @cached_property
    def label(self) -> float:
        table, label = self.table, pd.Series(self.table.label)
        if not KINDS[table.recipe.target].has_classes:
            label = (label.rank(pct=True) > 0.5).where(label.notna())
        among = table.task.codes.astype(int) * len(table.groups) + table.group.codes
        return self._agreement(pd.factorize(label)[0], among)

    def _agreement(self, values: np.ndarray, among: np.ndarray) -> float:
        """Chance is that of rows with the same `among`."""
        is_known = (values[self.one] >= 0) & (values[self.other] >= 0)
        one, other = self.one[is_known], self.other[is_known]
        counts = np.zeros((int(among.max()) + 1, int(values.max()) + 1))
        np.add.at(counts, (among[values >= 0], values[values >= 0]), 1)
        by_chance = (1 - counts[among[other], values[one]] / counts.sum(1)[among[other]]).sum()
        return kappa((values[one] != values[other]).sum(), by_chance)


def repeated_people(table: TaskTable, cells: Cells) -> Iterator[Doubt]:
    named, unnamed = list[Doubt](), dict[int, Doubt]()
    for name, keys in _keys(table, cells):
        repeats = _Repeats(keys, table)
        if says_who(cells, name) and keys.max() >= FEW_IDS:
            if max(repeats.group, repeats.label) >= ALIKE:
                named.append(_of_people(name, repeats))
        elif repeats.are_many and table.people is None and repeats.group >= SAME:
            if says_who(cells, name) or may_name_people(name):
                named.append(_of_people(name, repeats))
            elif repeats.label >= ALIKE:
                unnamed.setdefault(repeats.count, _of_people(name, repeats))
    yield from named
    if unnamed and not any(one.grave for one in named):
        # A person's other facts repeat with them, and are shared with other people too.
        yield unnamed[min(unnamed)]
    yield from _repeated_media(table, cells)
    if repeated := next(_repeated_rows(table), 0):
        advice = f"Remove the {repeated:,} repeats, or name a column of people with --split-by."
        yield Doubt(SAME_ROWS, (), advice, grave=True)


def says_who(cells: Cells, name: str) -> bool:
    return names_people(name) or fold(name) == fold(cells.roles.id or "")


def _keys(table: TaskTable, cells: Cells) -> Iterator[tuple[str, np.ndarray]]:
    """The columns that could tell people apart: features, the ``--id``, and those with no role."""
    roles = cells.roles
    taken = *table.features, *roles.sensitive, roles.label, roles.task, roles.split_by
    used = {fold(name) for name in (*taken, *roles.media_columns) if name}
    for name in (*(one for one in cells.columns if fold(one) not in used), *table.features):
        is_named = says_who(cells, name) or may_name_people(name)
        if table.people is not None and not says_who(cells, name):
            continue
        column = table.features[name] if name in table.features else plain_cells(cells, name)
        filled = column.count()
        least = _MANY if is_named else max(FEW_IDS, filled / _MOST_ROWS_EACH)
        if least < column.nunique() < filled and (is_named or could_be_numbering(column)):
            keys = pd.factorize(column)[0] if name in table.features else people_in(cells, name)[1]
            yield name, keys


def _of_people(name: str, repeats: _Repeats) -> Doubt:
    kind = PEOPLE if repeats.are_many else FEW_PEOPLE
    advice = f"To keep the {repeats.count:,} repeat(s) each on one side, add --split-by {name!r}."
    return Doubt(kind, (name,), advice, grave=repeats.are_many)


def _repeated_media(table: TaskTable, cells: Cells) -> Iterator[Doubt]:
    """A few words repeat by chance, and then have their label by right."""
    for name, medium in table.media.items():
        if not (repeats := _Repeats(medium.codes, table)).are_many:
            continue
        is_rare = fold(name) == fold(cells.roles.image or "")
        if not is_rare:
            texts = cells.raw(name).iloc[repeats.one].astype("str")
            is_rare = texts.str.split().str.len().median() >= _SENTENCE_WORDS
        if repeats.group >= SAME or (is_rare and repeats.label >= ALIKE):
            yield _of_people(name, repeats)


def _repeated_rows(table: TaskTable) -> Iterator[int]:
    """How many, by each sign of them. A person's rows may differ in a column, as in an amount."""
    rows = table.features.assign(**{name: one.codes for name, one in table.media.items()})
    sizes = table.features.select_dtypes("number").nunique().sort_values(kind="stable")
    measures = sizes.index[sizes > FEW_IDS]
    for left_out in (measures[:0], measures[-1:]) if len(table.features.columns) else ():
        if (repeats := _alike(rows.drop(columns=left_out), table)).are_many:
            rare = sizes[measures].drop(left_out) > (len(table) - repeats.count) / 2
            # Any one of these can come by chance.
            if sum([repeats.group >= SAME, repeats.label >= SAME, rare.sum() >= 2]) >= 2:
                yield repeats.count
    for at in range(0, len(measures) - 2, 3):
        repeats = _alike(rows[measures[at : at + 3]], table)
        if repeats.are_many and repeats.group >= SAME and repeats.label >= ALIKE:
            yield repeats.count


def _alike(rows: pd.DataFrame, table: TaskTable) -> _Repeats:
    hashes = np.zeros(len(rows)) if rows.empty else pd.util.hash_pandas_object(rows, index=False)
    return _Repeats(pd.factorize(hashes)[0], table)
