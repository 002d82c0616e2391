"""Reads the label: two classes, or a number."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from lifelong_fair.errors import ConfigError, DataError, listed, unknown
from lifelong_fair.ingest.categories import natural_key
from lifelong_fair.ingest.category_columns import categories_of
from lifelong_fair.ingest.number_columns import numbers_of
from lifelong_fair.ingest.raw_cells import Cells
from lifelong_fair.ingest.sheet import fold
from lifelong_fair.ingest.spellings import TRUTHS, matches, spelling

_MANY_LABELS = 100
MAX_LEVELS = 101
_FLOAT32_MAX = 1e18  # Its square must fit too.
_OR_NUMERIC = "If it is a number to predict, add --target numeric."
# -1 is a class only beside a yes. Beside 0 or "no", it is as likely to mean "no label".
_SIDES = TRUTHS | {"-1": False, "+1": True}


class Classes:
    """Reads a label as 0 and 1: it has two values, or --positive says which are 1."""

    variety = "both classes"

    def values(self, cells: Cells, name: str) -> tuple[str, ...]:
        """What 0 and 1 stand for."""
        if (distinct := cells.raw(name).nunique()) > _MANY_LABELS:
            raise DataError(
                f"The label column {name!r} has {distinct:,} values, and the most is "
                f"{_MANY_LABELS}. Turn it into yes and no, or choose another --label. {_OR_NUMERIC}"
            )
        column = categories_of(cells, name, is_label=True)
        counts = column.value_counts().sort_values(ascending=False)
        if len(counts) < 2:
            found = f"only the value {counts.index[0]!r}" if len(counts) else "no value"
            raise DataError(f"The label column {name!r} has {found}. Learning needs both classes.")
        positives = self._positives(cells, name, column, counts)
        negatives = counts.drop(positives)
        if not len(negatives):
            raise DataError(
                f"--positive names every value of {name!r}. Learning needs both classes."
            )
        if len(counts) > 2:
            cells.note(
                f"In the label {name!r}, counted {_counted(counts[positives])} as 1, and "
                f"{_counted(negatives)} as 0. If a value means no label, name it with --missing."
            )
        cells.settled.values[fold(name)] = list(column.categories)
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
                f"read one as blank with --missing VALUE. {_OR_NUMERIC}"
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
            cells.note(f"Warning: the run has not seen the label {value!r}, which counts as 0.")
        classes = np.append(column.categories.isin(positives), np.nan).astype(np.float32)
        return classes.take(np.asarray(column.codes))

    def text(self, label: float, values: Sequence[str]) -> str:
        return values[int(label)]

    def as_written(self, classes: pd.Series, values: Sequence[str]) -> pd.Series | None:
        """What each 0 or 1 stands for."""
        return classes.map(dict(enumerate(values))).astype("str")

    def association(self, label: NDArray[np.float32], score: pd.Series) -> tuple[float, float]:
        """How well a score tells the label, and how well its opposite does. 1 is perfectly."""
        auc = float(roc_auc_score(label, score))
        return auc, 1 - auc


def _counted(counts: pd.Series) -> str:
    return listed((f"{value!r} ({rows:,})" for value, rows in counts.items()), 8)


class Numbers:
    """Reads a label that is a number."""

    variety = "different values"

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

    def text(self, label: float, values: Sequence[str]) -> str:
        return f"{label:g}"

    def as_written(self, classes: pd.Series, values: Sequence[str]) -> pd.Series | None:
        """None, since a number is its own value."""
        return None

    def association(self, label: NDArray[np.float32], score: pd.Series) -> tuple[float, float]:
        correlation = float(spearmanr(score, label).statistic) if score.nunique() > 1 else 0.0
        return correlation, -correlation


READERS: dict[str, Classes | Numbers] = {"binary": Classes(), "numeric": Numbers()}


def read_label(cells: Cells, values: Sequence[str]) -> NDArray[np.float32]:
    """1 or 0, or the number; NaN where the cell is blank or its file has no such column."""
    if cells.roles.label not in cells:
        return np.full(len(cells), np.nan, dtype=np.float32)
    return READERS[cells.roles.target].read(cells, cells.find(cells.roles.label), values)
