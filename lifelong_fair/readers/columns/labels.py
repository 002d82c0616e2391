"""Reads the label: two classes, many, or a number."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lifelong_fair import limits
from lifelong_fair.errors import ConfigError, DataError, listed, unknown
from lifelong_fair.metrics.kinds import KINDS
from lifelong_fair.readers.cells import Cells
from lifelong_fair.readers.columns.categories import categories_of
from lifelong_fair.readers.columns.numbers import numbers_of
from lifelong_fair.readers.doubts import NO_LABEL, RARE_CLASS, Doubt, require_vouched
from lifelong_fair.readers.sheet import fold
from lifelong_fair.readers.spellings import TRUTHS, matches, natural_key, positions_in, spelling

_RARE_CLASS = 10
# How many ways a value may be spelt before a column is refused unread.
_SPELLINGS = 10
MAX_LEVELS = 101
_FLOAT32_MAX = 1e18  # Its square must fit too.
_OR_NUMERIC = "If it is a number to predict, add --target numeric."
# -1 is a class only beside a yes. Beside 0 or "no", it is as likely to mean "no label".
_SIDES = TRUTHS | {"-1": False, "+1": True}
_UNDECIDED = {"unknown", "missing", "pending", "tbd", "unlabelled", "unlabeled", "-99", "-999"}


class ManyClasses:
    """Reads a label as a position among its values, in their natural order."""

    variety, has_score_per_value = "two classes or more", True

    def values(self, cells: Cells, name: str) -> tuple[str, ...]:
        """What each class stands for."""
        if cells.roles.positives:
            raise ConfigError("--positive is for a binary label, and --target is classes.")
        self._found(cells, name)
        values = cells.settled.values[fold(name)]
        if len(values) == 2:
            # The same one as for a binary label, where that is plain.
            values = sorted(values, key=lambda value: _SIDES.get(fold(value), False))
            cells.note(
                f"Of the two classes of {name!r}, positive rates and ratios are about "
                f"{values[1]!r}. To choose, use --positive in place of --target classes."
            )
        return tuple(values)

    def _found(self, cells: Cells, name: str) -> tuple[pd.Categorical, pd.Series]:
        """The column, and how many rows have each value, commonest first."""
        if (distinct := cells.raw(name).nunique()) <= _SPELLINGS * limits.CLASSES:
            column = categories_of(cells, name, is_label=True)
            distinct = len(column.categories)
        if distinct > limits.CLASSES:
            raise DataError(
                f"The label column {name!r} has {distinct:,} values, and the most is "
                f"{limits.CLASSES}. Merge some, or choose another --label. {_OR_NUMERIC}"
            )
        counts = column.value_counts().sort_values(ascending=False)
        if len(counts) < 2:
            found = f"only the value {counts.index[0]!r}" if len(counts) else "no value"
            raise DataError(
                f"The label column {name!r} has {found}. Learning needs {self.variety}."
            )
        cells.settled.values[fold(name)] = list(column.categories)
        cells.settled.rare_labels[:] = counts.index[counts < _RARE_CLASS]
        return column, counts

    def read(self, cells: Cells, name: str, values: Sequence[str]) -> NDArray[np.float32]:
        column = categories_of(cells, name, is_label=True)
        classes = positions_in(values, column)
        if (is_new := (classes < 0) & column.notna()).any():
            row = int(is_new.argmax())
            raise DataError(
                f"The label {column[row]!r} on {cells.where(row)} is none of the run's classes: "
                f"{listed(values, 8)}. Read it as blank with --missing, or start a new run."
            )
        return np.where(classes < 0, np.nan, classes).astype(np.float32)

    def favourable(self, roles: Mapping[str, Any], values: Sequence[str], found: list[str]) -> int:
        """The class that ``--favourable`` names. `found` are the label's own values."""
        (match,) = matches(values, [spelling(roles["favourable"])])
        if match is None:
            kind = f"--favourable value of column {roles['label']!r}:"
            raise DataError(unknown(kind, spelling(roles["favourable"]), found))
        return list(values).index(match)

    def text(self, label: float, values: Sequence[str]) -> str:
        return values[int(label)]

    def as_written(self, classes: pd.Series, values: Sequence[str]) -> pd.Series | None:
        """What each class stands for."""
        # Mapping would go through an object for each row, in several times the memory.
        written = pd.array(values, "str").take(classes.fillna(-1).to_numpy(int), allow_fill=True)
        return pd.Series(written, classes.index)


class YesOrNo(ManyClasses):
    """Reads a label as 0 and 1: it has two values, or --positive says which are 1."""

    variety, has_score_per_value = "both classes", False

    def values(self, cells: Cells, name: str) -> tuple[str, ...]:
        column, counts = self._found(cells, name)
        positives = self._positives(cells, name, column, counts)
        negatives = counts.drop(positives)
        if not len(negatives):
            raise DataError(
                f"--positive names every value of {name!r}. Learning needs both classes."
            )
        if len(counts) > 2:
            cells.note(
                f"In the label {name!r}, counted {_counted(counts[positives])} as 1, and "
                f"{_counted(negatives)} as 0."
            )
        positive = " or ".join(positives)
        return negatives.index[0] if len(negatives) == 1 else f"not {positive}", positive

    def _positives(
        self, cells: Cells, name: str, column: pd.Categorical, counts: pd.Series
    ) -> list[str]:
        values = list(counts.index)
        if wanted := [spelling(value) for value in cells.roles.positives]:
            found = matches(values, wanted)
            if len(values) == 2 and found == [None] and TRUTHS.get(fold(wanted[0])):
                found = [next((one for one in values if _SIDES.get(fold(one))), None)]
            if None in found:
                kind = f"--positive value of column {name!r}:"
                raise DataError(unknown(kind, wanted[found.index(None)], values))
            return sorted({value for value in found if value}, key=natural_key)
        if len(values) > 2:
            rarest = int(np.argmax(column == values[-1]))
            raise DataError(
                f"The label column {name!r} has {len(values)} values: {_counted(counts)}. The "
                f"rarest is on {cells.where(rarest)}. Say which count as 1 with --positive, or "
                "read one as blank with --missing VALUE. To keep them all, add --target classes. "
                f"{_OR_NUMERIC}"
            )
        if {_SIDES.get(fold(value)) for value in values} != {True, False}:
            raise DataError(
                f"The label column {name!r} holds {values[0]!r} and {values[1]!r}. "
                "Say which counts as 1, with --positive."
            )
        return [value for value in values if _SIDES[fold(value)]]

    def read(self, cells: Cells, name: str, values: Sequence[str]) -> NDArray[np.float32]:
        column = categories_of(cells, name, is_label=True)
        known = (cells.saved or cells.settled).values[fold(name)]
        wanted = [spelling(value) for value in cells.roles.positives]
        positives = matches(known, wanted) if len(known) > 2 else values[1:]
        for value in column.categories.difference(known):
            if len(known) == 2:
                raise DataError(unknown(f"value of the label column {name!r}:", value, known))
            advice = f"The run has not seen {value!r}, which would count as 0. {_blanked(value)}"
            doubt = Doubt(NO_LABEL, (name,), advice, grave=True)
            require_vouched(doubt, cells.roles.vouch)
            cells.note(f"The run has not seen the label {value!r}, which counts as 0.")
        classes = np.append(column.categories.isin(positives), np.nan).astype(np.float32)
        return classes.take(np.asarray(column.codes))

    def favourable(self, roles: Mapping[str, Any], values: Sequence[str], found: list[str]) -> int:
        """A class of several values is named by any one of them."""
        if len(found) > 2 and (match := matches(found, [spelling(roles["favourable"])])[0]):
            positives = (
                roles["positive"] if isinstance(roles["positive"], list) else [roles["positive"]]
            )
            return int(match in matches(found, [spelling(value) for value in positives]))
        return super().favourable(roles, values, found)


def _counted(counts: pd.Series) -> str:
    return listed((f"{value!r} ({rows:,})" for value, rows in counts.items()), 8)


class Numbers:
    """Reads a label that is a number."""

    variety, has_score_per_value = "different values", False

    def values(self, cells: Cells, name: str) -> tuple[str, ...]:
        """If they are few."""
        if cells.roles.positives:
            raise ConfigError("--positive is for a binary label, and --target is numeric.")
        label = self.read(cells, name, ())
        levels = np.unique(label[~np.isnan(label)])
        return tuple(map(str, levels)) if len(levels) <= MAX_LEVELS else ()

    def read(self, cells: Cells, name: str, values: Sequence[str]) -> NDArray[np.float32]:
        way_out = "Mend the cell, or read such cells as blank with --missing VALUE."
        label = numbers_of(cells, name, way_out)
        if (huge := np.abs(label) > _FLOAT32_MAX).any():
            raise DataError(
                f"The label column {name!r} holds a value over {_FLOAT32_MAX:g} on "
                f"{cells.where(int(huge.argmax()))}. Use a larger unit."
            )
        return label.astype(np.float32)

    def favourable(self, roles: Mapping[str, Any], values: Sequence[str], found: list[str]) -> int:
        raise ConfigError("--favourable names a class of the label, and --target is numeric.")

    def text(self, label: float, values: Sequence[str]) -> str:
        return f"{label:g}"

    def as_written(self, classes: pd.Series, values: Sequence[str]) -> pd.Series | None:
        """None, since a number is its own value."""
        return None


READERS: dict[str, ManyClasses | Numbers] = {
    "binary": YesOrNo(),
    "classes": ManyClasses(),
    "numeric": Numbers(),
}


def read_label(cells: Cells, values: Sequence[str]) -> NDArray[np.float32]:
    """The class or the number; NaN where the cell is blank or its file has no such column."""
    if cells.roles.label not in cells:
        return np.full(len(cells), np.nan, dtype=np.float32)
    return READERS[cells.roles.target].read(cells, cells.find(cells.roles.label), values)


def doubtful_labels(cells: Cells, task: pd.Categorical) -> Iterator[Doubt]:
    """Values that would be learned and scored as outcomes, and may be none."""
    if cells.saved or not KINDS[cells.roles.target].has_classes:
        return
    name = cells.find(cells.roles.label)
    column = categories_of(cells, name, is_label=True)
    counts, stated = column.value_counts(), {fold(spelling(one)) for one in cells.roles.positives}
    if len(counts) > 2:
        for value in (one for one in counts.index if fold(one) not in stated):
            if _is_undecided(value, column, task) or _is_a_slip(value, counts):
                advice = f"It is {value!r}, in {counts[value]:,} row(s). {_blanked(value)}"
                yield Doubt(NO_LABEL, (name,), advice, grave=True)
                return
        if {"-1", "0"} <= set(counts.index) - stated:
            yield Doubt(NO_LABEL, (name,), f"It is -1. {_blanked('-1')}")
    if READERS[cells.roles.target].has_score_per_value and len(
        rare := counts[counts < _RARE_CLASS]
    ):
        yield Doubt(RARE_CLASS, (name,), f"These are rare: {_counted(rare)}.")


def _is_undecided(value: str, column: pd.Categorical, task: pd.Categorical) -> bool:
    """-1 may be the low end of a scale that is even about 0, unless a task has nothing else."""
    if value != "-1":
        return fold(value) in _UNDECIDED
    is_alone = pd.Series(column == value).groupby(task, observed=True).all().any()
    return bool(is_alone or ("2" in column.categories and "-2" not in column.categories))


def _is_a_slip(value: str, counts: pd.Series) -> bool:
    """Rare, and spelt nearly as a common value is."""
    if counts[value] >= _RARE_CLASS or any(map(str.isdigit, value)):
        return False
    common = counts.index[counts >= _RARE_CLASS * counts[value]]
    alike = get_close_matches(fold(value), [fold(one) for one in common], cutoff=0.8)
    return any(abs(len(one) - len(value)) <= 1 and len(one) > 3 for one in alike)


def _blanked(value: str) -> str:
    return f"Mend it, or read it as blank with --missing={value!r}."


def why_unlabelled(cells: Cells) -> str:
    """Only a column with a name like the label's suggests a slip."""
    if (label := cells.roles.label) in cells:
        return f"{label!r} is blank."
    alike = get_close_matches(label, cells.columns)
    return unknown("label column", label, alike) if alike else f"They have no column {label!r}."
