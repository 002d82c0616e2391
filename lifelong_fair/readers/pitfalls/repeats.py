"""Finds people who have several rows, and so could be on both sides of the split.

The rows of one person have one group, and tend to have one label. Rows that share a branch, a
postcode or a few coarse values agree in those little more than any rows do.
"""

from collections.abc import Iterable, Iterator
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
    """Pairs of rows that have one key, and that the split may part. A key of -1 is blank."""

    def __init__(self, keys: np.ndarray, table: TaskTable) -> None:
        # Shuffled, since neighbours in a sorted file agree in whatever it is sorted by.
        rows = np.flatnonzero(keys >= 0)
        rows = rows[np.bincount(keys[rows])[keys[rows]] > 1]
        rows = rows[np.lexsort((np.random.PCG64(0).random_raw(len(rows)), keys[rows]))]
        one, other = rows[:-1], rows[1:]
        is_pair = keys[one] == keys[other]
        if table.people is not None:
            is_pair &= table.people[one] != table.people[other]
        one, other, task = one[is_pair], other[is_pair], table.task.codes
        self.table, self.count, self.keys = table, len(one), len(np.unique(keys[one]))
        self.are_many = are_many(self.count, len(table))
        self.within_tasks = int((task[one] == task[other]).sum())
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


def repeated_people(table: TaskTable, cells: Cells, unused: Iterable[str]) -> Iterator[Doubt]:
    """`unused` are the columns that are no feature, and have no role but ``--id``."""
    named, unnamed = list[Doubt](), dict[str, int]()
    for name, keys, distinct in _keys(table, cells, unused):
        repeats = _Repeats(keys, table)
        if says_who(cells, name) and distinct > FEW_IDS:
            # A numbering that starts again in each task repeats, and its people do not.
            is_person = 2 * repeats.within_tasks >= min(repeats.count, 2 * _MANY) or (
                max(repeats.group, repeats.label) >= ALIKE
            )
            if is_person and repeats.count:
                named.append(_of_people(name, repeats))
        elif repeats.are_many and table.people is None and repeats.group >= SAME:
            if says_who(cells, name) or may_name_people(name):
                named.append(_of_people(name, repeats))
            elif repeats.label >= ALIKE:
                unnamed[name] = repeats.count
    yield from named
    if unnamed and not any(one.grave for one in named):
        # A person's other facts repeat with them, and are shared with other people too.
        name = min(unnamed, key=unnamed.__getitem__)
        yield Doubt(PEOPLE, (name,), _split_by(name, unnamed[name]), grave=True)
    yield from _repeated_media(table, cells)
    if not table.features.empty:
        yield from _repeated_rows(table)


def says_who(cells: Cells, name: str) -> bool:
    return names_people(name) or fold(name) == fold(cells.roles.id or "")


def _keys(
    table: TaskTable, cells: Cells, unused: Iterable[str]
) -> Iterator[tuple[str, np.ndarray, int]]:
    """The columns that could tell people apart: each row's value, and how many values there are."""
    for name in (*unused, *table.features):
        is_named = says_who(cells, name) or may_name_people(name)
        if table.people is not None and not says_who(cells, name):
            continue
        column = table.features[name] if name in table.features else plain_cells(cells, name)
        filled = column.count()
        least = _MANY if is_named else max(FEW_IDS, filled / _MOST_ROWS_EACH)
        if least < column.nunique() < filled and (is_named or could_be_numbering(column)):
            keys = pd.factorize(column)[0] if name in table.features else people_in(cells, name)[1]
            yield name, keys, int(keys.max()) + 1


def _of_people(name: str, repeats: _Repeats) -> Doubt:
    kind = PEOPLE if repeats.are_many else FEW_PEOPLE
    return Doubt(kind, (name,), _split_by(name, repeats.count), grave=repeats.are_many)


def _split_by(name: str, count: int) -> str:
    return f"To keep the {count:,} repeat(s) each on one side, add --split-by {name!r}."


def _repeated_media(table: TaskTable, cells: Cells) -> Iterator[Doubt]:
    """A few words repeat by chance, and then have their label by right."""
    for name, medium in table.media.items():
        repeats = _Repeats(medium.codes, table)
        if not repeats.are_many or repeats.keys < _MANY:
            continue
        is_rare = fold(name) == fold(cells.roles.image or "")
        if not is_rare:
            texts = cells.raw(name).iloc[repeats.one].astype("str")
            is_rare = texts.str.split().str.len().median() >= _SENTENCE_WORDS
        if repeats.group >= SAME or (is_rare and repeats.label >= ALIKE):
            yield _of_people(name, repeats)


def _repeated_rows(table: TaskTable) -> Iterator[Doubt]:
    """Any one sign can come by chance: one group, one label, or measurements that are rare."""
    media = {name: one.codes for name, one in table.media.items()}
    keys = pd.factorize(pd.util.hash_pandas_object(table.features.assign(**media), index=False))[0]
    repeats = _Repeats(keys, table)
    if not repeats.are_many or repeats.keys < _MANY:
        return
    distinct = int(keys.max()) + 1
    rare = (table.features.select_dtypes("number").nunique() > max(FEW_IDS, distinct / 2)).sum()
    if sum([repeats.group >= SAME, repeats.label >= SAME, rare >= 2]) >= 2:
        advice = (
            f"Remove the {repeats.count:,} repeats, or name a column of people with --split-by."
        )
        yield Doubt(SAME_ROWS, (), advice, grave=True)
