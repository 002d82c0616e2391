"""How a run read its data, kept so that new raw rows are read the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from lifelong_fair.errors import DataError, unknown
from lifelong_fair.metrics.criteria import Target
from lifelong_fair.options import as_json
from lifelong_fair.readers.cells import Cells, Conventions, KnownYears, Unit
from lifelong_fair.readers.columns.features import Kind, read_feature
from lifelong_fair.readers.columns.groups_and_tasks import CROSS
from lifelong_fair.readers.columns.labels import READERS
from lifelong_fair.readers.roles import Roles
from lifelong_fair.readers.sheet import fold

OWN_VALUES = {"label": "label_value", "prediction": "predicted_value"}
"""For a column of classes, the one that holds what they stand for."""


@dataclass(frozen=True)
class Recipe:
    """The `Roles` as JSON, the features' kinds, what the label's classes are, and the rest.

    The rest are the `Conventions`, whose marks are `conventions` here, and any ``--encoding``.
    `media` has each `Medium.reading`. `rare_labels` is None if they were not noted. `people` is a
    sample of checksums, by which a later task's people are recognised.
    """

    roles: dict[str, Any]
    kinds: dict[str, Kind]
    label_values: list[str]
    conventions: dict[str, str]
    last_years: dict[str, int]
    units: dict[str, Unit]
    values: dict[str, list[str]]
    encoding: str | None
    media: dict[str, dict[str, Any]]
    known_years: dict[str, KnownYears]
    rare_labels: list[str] | None
    people: dict[str, str] | None

    @classmethod
    def of(cls, cells: Cells, kinds: dict[str, Kind], label_values: tuple[str, ...]) -> "Recipe":
        roles = {one.name: as_json(getattr(cells.roles, one.name)) for one in fields(Roles)}
        settled = cells.settled
        rest = settled.marks, settled.last_years, settled.units, settled.values
        encoding = next((sheet.encoding for sheet in cells.sheets if sheet.encoding), None)
        later = settled.known_years, settled.rare_labels
        return cls(roles, kinds, list(label_values), *rest, encoding, {}, *later, None)

    @property
    def target(self) -> Target:
        target: Target = self.roles["target"]
        return target

    @property
    def classes(self) -> tuple[str, ...]:
        """Their names, if a strategy gives a score for each."""
        return tuple(self.label_values) if READERS[self.target].has_score_per_value else ()

    @property
    def favourable(self) -> int | None:
        """The class that ``--favourable`` names, if it was given."""
        if self.roles["favourable"] is None:
            return None
        found = self.values.get(fold(self.roles["label"]), self.label_values)
        return READERS[self.target].favourable(self.roles, self.label_values, found)

    def for_new_rows(
        self, features: Mapping[str, list[str]], groups: Sequence[str], tasks: Sequence[str]
    ) -> Conventions:
        """The arguments are the categories that the run keeps elsewhere."""
        values = {self.roles["label"]: self.label_values, **features}
        if self.roles["task"]:
            values[self.roles["task"]] = list(tasks)
        sensitive = self.roles["sensitive"]
        crossed = [group.split(CROSS, len(sensitive) - 1) for group in groups]
        for name, own in zip(sensitive, zip(*crossed, strict=True), strict=True):
            values[name] = list(dict.fromkeys(own))
        by_key = {fold(name): known for name, known in values.items()} | self.values
        return Conventions(self.conventions, self.last_years, self.units, by_key, self.known_years)

    def read_features(self, cells: Cells) -> pd.DataFrame:
        """The features of new rows, in the run's order. Other columns are ignored."""
        for name in (*self.kinds, *self.media):
            if name not in cells:
                others = [column for column in cells.columns if column not in self.kinds]
                raise DataError(
                    f"The data lacks a feature of the model. {unknown('column', name, others)}"
                )
            cells.require_everywhere(name, "The model needs it.")
        columns = {name: read_feature(cells, name, kind) for name, kind in self.kinds.items()}
        return pd.DataFrame(columns, range(len(cells)), copy=False)

    def with_predictions(
        self, rows: pd.DataFrame, scores: Mapping[str, Any], prediction: Any
    ) -> pd.DataFrame:
        """And with the data's own value for each class, since a written 1 may stand for its 2."""
        given = pd.DataFrame({**scores, "prediction": prediction}, rows.index)
        predictions = pd.concat([rows, given], axis=1)
        reader = READERS[self.target]
        written = {
            own: reader.as_written(predictions[name], self.label_values)
            for name, own in OWN_VALUES.items()
            if name in predictions
        }
        return predictions.assign(**{name: v for name, v in written.items() if v is not None})
