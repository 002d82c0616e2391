"""What scikit-learn hands an estimator, as `Rows`. Features are read as a user's files are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from pandas.api.types import is_bool_dtype, is_numeric_dtype
from scipy.sparse import issparse
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from lifelong_fair import limits
from lifelong_fair.data.drift import refuse_drift, widened, with_usual
from lifelong_fair.data.encoding import Encoding
from lifelong_fair.data.rarity import with_rare
from lifelong_fair.errors import DataError, listed, log, unknown
from lifelong_fair.readers.cells import Cells
from lifelong_fair.readers.columns.features import infer_features
from lifelong_fair.readers.columns.groups_and_tasks import crossed, in_declared_order
from lifelong_fair.readers.doubts import GROUP_COPY, LABEL_COPY, is_vouched, sentence
from lifelong_fair.readers.pitfalls.copies import copies_of, is_coded
from lifelong_fair.readers.pitfalls.units import other_units
from lifelong_fair.readers.recipe import Recipe
from lifelong_fair.readers.roles import Roles
from lifelong_fair.readers.sheet import Sheet, as_frame
from lifelong_fair.readers.spellings import Spelt, natural_key, positions_in

_ROLES: dict[str, Any] = {"label": "the label y", "sensitive": "the sensitive_features"}


class InputError(DataError, ValueError):
    """scikit-learn's tools expect a ValueError."""


def frame_of(X: Any, estimator: Any) -> pd.DataFrame:
    """A table keeps its columns' types, and anything else must be numbers."""
    if hasattr(X, "columns"):
        if 0 in (frame := as_frame(X, "X")).shape:
            raise InputError(f"X is empty: its shape is {frame.shape}.")
        return frame.reset_index(drop=True)
    X = check_array(X, accept_sparse=True, ensure_all_finite="allow-nan", estimator=estimator)
    if issparse(X):
        cells = X.shape[0] * X.shape[1]
        limits.require_at_most(cells, limits.ENCODED_CELLS, "Rows x columns", "Keep fewer.")
        X = X.toarray()
    return pd.DataFrame(X.astype(float)).add_prefix("x")


@dataclass(frozen=True)
class Features:
    """Reads and encodes tables with the columns of the first one, in their order."""

    names: list[str]
    recipe: Recipe
    encoding: Encoding

    @classmethod
    def fit(
        cls, frame: pd.DataFrame, y: np.ndarray, task: np.ndarray, sensitive: Any, vouch: Any
    ) -> "Features":
        """Numbers are scaled by the rows whose `task` is 0."""
        sheet = Sheet.of_frame(frame, "X", ())
        types = zip(sheet.header, frame.dtypes, strict=True)
        numeric = [
            n for n, kind in types if n and is_numeric_dtype(kind) and not is_bool_dtype(kind)
        ]
        cells = Cells([sheet], Roles(**_ROLES, numeric=tuple(numeric)))
        features, kinds = infer_features(cells, sorted(cells.columns, key=natural_key))
        for notice in cells.notices:
            log.warning(notice)
        groups = {} if sensitive is None else _sensitive_columns(sensitive, frame)
        vouched = (vouch,) if isinstance(vouch, str) else vouch
        vouched = list(features) if vouched is True else list(vouched or ())
        if strangers := [name for name in vouched if name not in cells]:
            raise InputError(unknown("vouch column", strangers[0], cells.columns))
        # A measurement may honestly part the classes, as in scikit-learn's toy data.
        classes = pd.Series(y).nunique()
        codes = features.apply(lambda one: one if is_coded(one, classes) else 1.0 * one.isna())
        for doubt in (
            *copies_of(LABEL_COPY, [y], codes, task),
            *copies_of(GROUP_COPY, [column.codes for column in groups.values()], features, task),
            *other_units(features, task, range(task.max() + 1)),
        ):
            if doubt.grave and not is_vouched(doubt, vouched):
                raise InputError(
                    f"{sentence(doubt.stored | {'vouched': False})} Leave that out of X, or give "
                    f"FairClassifier vouch={list(doubt.columns)}."
                )
            log.warning("Warning: %s", sentence(doubt.stored))
        group = crossed(groups).codes if groups else 0 * task
        first = np.flatnonzero(task == 0)
        encoding = with_rare(Encoding.fit(features, first, []), features, first, group)
        encoding = with_usual(encoding, features, task)
        return cls(list(sheet.header), Recipe.of(cells, kinds, ()), encoding)

    def read(self, frame: pd.DataFrame, task: np.ndarray, allow_drift: bool) -> pd.DataFrame:
        sheet = Sheet.of_frame(frame.set_axis(self.names, axis=1), "X", ())
        saved = self.recipe.for_new_rows(self.encoding.categories, ["any"], [])
        cells = Cells([sheet], Roles(**_ROLES), saved)
        features = self.recipe.read_features(cells)
        if not allow_drift:
            refuse_drift(self.encoding, features, {}, [task], "set_params(allow_drift=True)")
        for notice in (*cells.notices, *self.encoding.surprises(features)):
            log.warning(notice)
        return features

    def having_learned(self, features: pd.DataFrame, task: np.ndarray) -> "Features":
        return replace(self, encoding=widened(self.encoding, features, task))

    def encode(self, features: pd.DataFrame) -> torch.Tensor:
        return torch.from_numpy(self.encoding.transform(features, np.empty(0, dtype=np.int64)))


def labels_of(y: Any, frame: pd.DataFrame | np.ndarray) -> np.ndarray:
    """As an array, in which NaN or None is no label."""
    if y is None:
        return np.full(len(frame), np.nan)
    # As objects, or NumPy would make the text "nan" of a blank among texts.
    is_typed = isinstance(y, np.ndarray) or not hasattr(y, "__len__")
    values = column_or_1d(y if is_typed else np.asarray(y, dtype=object), warn=True)
    check_consistent_length(frame, values)
    return np.asarray(values)


def known_labels(y: np.ndarray) -> np.ndarray:
    """Those that are not blank, in the type that they would have alone."""
    known = y[pd.notna(y)]
    return np.array(known.tolist()) if y.dtype == object else known


def classes_of(y: np.ndarray, classes: np.ndarray) -> torch.Tensor:
    positions = pd.Index(classes, dtype=object).get_indexer(y.astype(object))
    if (is_new := (positions < 0) & pd.notna(y)).any():
        raise InputError(
            f"y holds {y[is_new].tolist()[0]!r}, which is none of the classes: {listed(classes)}."
        )
    return torch.from_numpy(np.where(positions < 0, np.nan, positions)).float()


def _named(column: pd.Series, what: str, frame: pd.DataFrame) -> pd.Categorical:
    """Each value as text, so that 1, 1.0 and "1" are one name."""
    if len(column) != len(frame):
        raise InputError(f"{what} has {len(column):,} rows, and X has {len(frame):,}.")
    spelt = Spelt.of(column)
    named = spelt.named(spelt.values({""}))
    if named.isna().any():
        raise InputError(f"{what} is blank in row {int(named.isna().argmax())} (from 0).")
    return named


def _table_of(values: Any, what: str) -> pd.DataFrame:
    """One column or several. Each keeps its type, so that dates stay dates and an order stays."""
    table = values.to_frame() if hasattr(values, "to_frame") else values
    return as_frame(table, what) if hasattr(table, "columns") else pd.DataFrame(table)


def column_names(sensitive: Any) -> list[str]:
    """None, unless there are several and they have names."""
    names = list(getattr(sensitive, "columns", ()))
    return names if len(names) > 1 and all(isinstance(name, str) for name in names) else []


def in_order(sensitive: Any, names: Sequence[str]) -> Any:
    """With its columns in the order of `names`, if both it and the first call name them."""
    if not (names and (given := column_names(sensitive))) or given == list(names):
        return sensitive
    if sorted(given) != sorted(names):
        raise InputError(
            f"sensitive_features has the columns {listed(given)}, and had {listed(names)} in the "
            "first call."
        )
    return _table_of(sensitive, "sensitive_features")[list(names)]


def groups_of(sensitive: Any, frame: pd.DataFrame, known: Sequence[str] = ()) -> pd.Categorical:
    """Several columns are crossed."""
    return crossed(_sensitive_columns(sensitive, frame), known)


def _sensitive_columns(sensitive: Any, frame: pd.DataFrame) -> dict[str, pd.Categorical]:
    if np.ndim(sensitive) not in (1, 2):
        raise InputError("sensitive_features must hold each row's group, and not a column's name.")
    table = _table_of(sensitive, "sensitive_features")
    columns = (_named(column, "sensitive_features", frame) for _, column in table.items())
    return {f"sensitive_features[{at}]": one for at, one in enumerate(columns)}


def tasks_of(task: Any, frame: pd.DataFrame) -> pd.Categorical:
    """From one name for all rows, or one for each. An ordered categorical keeps its order."""
    table = _table_of(task if np.ndim(task) else [task] * len(frame), "task")
    if table.shape[1] != 1:
        raise InputError(f"task must be one column, and has {table.shape[1]}.")
    column = table.iloc[:, 0]
    return in_declared_order(_named(column, "task", frame), [column])


def numbers_in(known: Sequence[str], values: pd.Categorical, refusal: str = "") -> torch.Tensor:
    """Each value's position in `known`. `refusal` has a place for one that is not there."""
    positions = positions_in(known, values)
    if (positions < 0).any():
        stranger = values[int(positions.argmin())]
        raise InputError(f"{refusal.format(repr(stranger))} It knows: {listed(known)}.")
    return torch.from_numpy(positions)
