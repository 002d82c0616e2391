"""Finds people in a new task whose labels a saved run has met in another.

The run keeps the least checksums of its labelled rows and of their IDs. That is a random sample of
its people, which the same people fall into again. It can miss those who are under about 1 in 200
of the run's people.
"""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from lifelong_fair.readers.cells import Cells
from lifelong_fair.readers.columns.identifiers import FEW_IDS, may_name_people, plain_cells
from lifelong_fair.readers.doubts import PEOPLE, SAME_ROWS, Doubt
from lifelong_fair.readers.pitfalls.repeats import ALIKE, SAME, are_many, kappa, says_who
from lifelong_fair.readers.sheet import fold
from lifelong_fair.readers.task_table import TaskTable

SAMPLED_PEOPLE = 2000
_WHOLE_ROWS = ""
_PERSON = np.dtype([("key", "<u8"), ("group", "u1"), ("task", "<u2")])
Samples = Mapping[str, np.ndarray]
"""By a column's folded name, in order of their keys."""


def labelled_people(table: TaskTable, cells: Cells) -> Samples:
    """None with ``--split-by``, which keeps a person on one side in every later task."""
    found = {}
    for name, keys in _keys(table, cells) if table.people is None else ():
        keys = keys[~np.isnan(table.label[keys.index])]
        # Coarse rows come again by chance.
        if keys.nunique() > max(FEW_IDS, 0.9 * len(keys) * (name == _WHOLE_ROWS)):
            parts = keys, table.group.codes[keys.index], table.task.codes[keys.index]
            found[name] = _distinct(np.rec.fromarrays(parts, _PERSON))
    return found


def _keys(table: TaskTable, cells: Cells) -> Iterator[tuple[str, pd.Series]]:
    media = {
        name: np.array([*(zlib.crc32(value.tobytes()) for value in one.values), 0])[one.codes]
        for name, one in table.media.items()
    }
    yield _WHOLE_ROWS, pd.util.hash_pandas_object(table.features.assign(**media), index=False)
    for name in cells.columns:
        if name not in table.media and (says_who(cells, name) or may_name_people(name)):
            texts = plain_cells(cells, name).dropna().astype("str").str.strip().str.lower()
            texts = texts[~texts.isin(cells.blanks)].str.removesuffix(".0").str.lstrip("0")
            yield fold(name), pd.util.hash_pandas_object(texts, index=False, categorize=False)


def _distinct(people: np.ndarray) -> np.ndarray:
    return people[np.unique(people["key"], return_index=True)[1]]


def remembered(known: Mapping[str, str], new: Samples) -> dict[str, str]:
    """As text, for a checkpoint."""
    both = {n: _distinct(np.concatenate([_read(known, n), own])) for n, own in new.items()}
    texts = {n: b64encode(own[:SAMPLED_PEOPLE].tobytes()).decode() for n, own in both.items()}
    return {**known, **texts}


def _read(known: Mapping[str, str], name: str) -> np.ndarray:
    return np.frombuffer(b64decode(known.get(name, "")), _PERSON)


def returning_people(known: Mapping[str, str], new: Samples, cells: Cells) -> Iterator[Doubt]:
    """A task's own rows may come again, with more labels."""
    for name in sorted(new.keys() & known.keys(), reverse=True):
        then, now = _read(known, name), new[name]
        shares = np.bincount(now["group"], minlength=then["group"].max() + 1) / len(now)
        if len(then) == SAMPLED_PEOPLE:
            now = now[now["key"] <= then["key"][-1]]
        _, before, again = np.intersect1d(then["key"], now["key"], True, True)
        is_moved = then["task"][before] != now["task"][again]
        was, is_now = then["group"][before[is_moved]], now["group"][again[is_moved]]
        columns = (cells.find(name),) if name else ()
        least = ALIKE if columns and says_who(cells, *columns) else SAME
        agreement = kappa((was != is_now).sum(), (1 - shares[was]).sum())
        if are_many(len(was), len(now)) and agreement >= least:
            advice = (
                f"The run has met about {len(was) / len(now):.0%} of these people in another task. "
                "Remove them, or keep each on one side with --split-by."
            )
            yield Doubt(PEOPLE if columns else SAME_ROWS, columns, advice, grave=True)
