"""Reads the label: two classes, or a number."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from lifelong_fair.errors import ConfigError, DataError, listed, unknown
from lifelong_fair.ingest.categories import spelling
from lifelong_fair.ingest.raw_cells import Cells
from lifelong_fair.ingest.sheet import fold

_YES = {"1", "yes", "y", "true", "t"}
_NO = {"0", "-1", "no", "n", "false", "f"}
_MANY_LABELS = 100
MAX_LEVELS = 101
_FLOAT32_MAX = 1e18  # Its square must fit too.
_OR_NUMERIC = "If it is a number to predict, add --target numeric."


class Classes:
    """Reads a label with two values, as 0 and 1."""

    variety = "both classes"

    def values(self, cells: Cells, name: str) -> tuple[str, ...]:
        """The negative one first."""
        if (distinct := cells.raw(name).nunique()) > _MANY_LABELS:
            raise DataError(
                f"The label column {name!r} has {distinct:,} values, and only two are supported. "
                f"Turn it into yes and no, or choose another --label. {_OR_NUMERIC}"
            )
        column = _label_column(cells, name)
        counts = column.value_counts().sort_values(ascending=False)
        values = list(counts.index)
        if len(values) > 2:
            rarest = int(np.argmax(column == values[-1]))
            raise DataError(
                f"The label column {name!r} has {len(values)} values, and only two are supported: "
                f"{listed((f'{value!r} ({n:,})' for value, n in counts.items()), 6)}. "
                f"The rarest is on {cells.where(rarest)}. Merge them into two, or read one as "
                f"blank with --missing VALUE. {_OR_NUMERIC}"
            )
        if len(values) < 2:
            found = f"only the value {values[0]!r}" if values else "no value"
            raise DataError(f"The label column {name!r} has {found}. Learning needs both classes.")
        if (wanted := cells.roles.positive) is not None:
            matches = [value for value in values if _same_label(value, spelling(wanted))]
            if len(matches) != 1:
                raise DataError(unknown(f"--positive value of column {name!r}:", wanted, values))
        elif set(map(_truth, values)) == {True, False}:
            matches = [value for value in values if _truth(value)]
        else:
            raise DataError(
                f"The label column {name!r} holds {values[0]!r} and {values[1]!r}. "
                "Say which counts as 1, with --positive."
            )
        return next(value for value in values if value != matches[0]), matches[0]

    def read(self, cells: Cells, name: str, values: Sequence[str]) -> NDArray[np.float32]:
        column, classes = _label_column(cells, name), []
        for category in column.categories:
            matches = [at for at, value in enumerate(values) if _same_label(value, category)]
            if not matches:
                raise DataError(unknown(f"value of the label column {name!r}:", category, values))
            classes.append(matches[0])
        return np.array([*classes, np.nan], dtype=np.float32).take(np.asarray(column.codes))

    def text(self, label: float, values: Sequence[str]) -> str:
        return values[int(label)]

    def association(self, label: NDArray[np.float32], score: pd.Series) -> tuple[float, float]:
        """How well a score tells the label, and how well its opposite does. 1 is perfectly."""
        auc = float(roc_auc_score(label, score))
        return auc, 1 - auc


class Numbers:
    """Reads a label that is a number."""

    variety = "different values"

    def values(self, cells: Cells, name: str) -> tuple[str, ...]:
        """If they are few."""
        if cells.roles.positive is not None:
            raise ConfigError("--positive is for a binary label, and --target is numeric.")
        label = self.read(cells, name, ())
        levels = np.unique(label[~np.isnan(label)])
        return tuple(map(str, levels)) if len(levels) <= MAX_LEVELS else ()

    def read(self, cells: Cells, name: str, values: Sequence[str]) -> NDArray[np.float32]:
        way_out = "Mend the cell, or read such cells as blank with --missing VALUE."
        label = cells.numbers(name, way_out)
        if (huge := np.abs(label) > _FLOAT32_MAX).any():
            raise DataError(
                f"The label column {name!r} holds a value over {_FLOAT32_MAX:g} on "
                f"{cells.where(int(huge.argmax()))}. Use a larger unit."
            )
        return label.astype(np.float32)

    def text(self, label: float, values: Sequence[str]) -> str:
        return f"{label:g}"

    def association(self, label: NDArray[np.float32], score: pd.Series) -> tuple[float, float]:
        correlation = float(spearmanr(score, label).statistic) if score.nunique() > 1 else 0.0
        return correlation, -correlation


READERS: dict[str, Classes | Numbers] = {"binary": Classes(), "numeric": Numbers()}


def read_label(cells: Cells, values: Sequence[str]) -> NDArray[np.float32]:
    """1 or 0, or the number; NaN where the cell is blank or its file has no such column."""
    if cells.roles.label not in cells:
        return np.full(len(cells), np.nan, dtype=np.float32)
    return READERS[cells.roles.target].read(cells, cells.find(cells.roles.label), values)


def _label_column(cells: Cells, name: str) -> pd.Categorical:
    """The label's categories. Files that say yes, TRUE and 1 mean the same."""
    column = cells.categories(name)
    truths = [_truth(value) for value in column.categories]
    if len(truths) <= 2 or None in truths or "-1" in column.categories:
        return column
    codes = np.array([*truths, -1], dtype=int)[column.codes]
    return pd.Categorical.from_codes(codes, ["no", "yes"]).remove_unused_categories()


def _truth(value: str) -> bool | None:
    return True if fold(value) in _YES else False if fold(value) in _NO else None


def _same_label(one: str, other: str) -> bool:
    if fold(one) == fold(other):
        return True
    # Beside 0 or "no", -1 is as likely to mean "no label".
    return _truth(one) is not None and _truth(one) == _truth(other) and "-1" not in (one, other)
