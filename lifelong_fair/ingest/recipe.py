"""How a run read its data, kept so that new raw rows are read the same way."""

from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from lifelong_fair.errors import DataError, unknown
from lifelong_fair.ingest.features import Kind, read_feature
from lifelong_fair.ingest.raw_cells import Cells
from lifelong_fair.ingest.roles import Roles
from lifelong_fair.objectives.criteria import Target
from lifelong_fair.options import as_json


@dataclass(frozen=True)
class Recipe:
    """The `Roles` as JSON, feature kinds, the label's values, and decimal marks and date orders."""

    roles: dict[str, Any]
    kinds: dict[str, Kind]
    label_values: list[str]
    conventions: dict[str, str]

    @classmethod
    def of(cls, cells: Cells, kinds: dict[str, Kind], label_values: tuple[str, ...]) -> "Recipe":
        roles = {field.name: as_json(getattr(cells.roles, field.name)) for field in fields(Roles)}
        return cls(roles, kinds, list(label_values), cells.conventions)

    @property
    def target(self) -> Target:
        target: Target = self.roles.get("target", "binary")
        return target

    def read_features(self, cells: Cells) -> pd.DataFrame:
        """The features of new rows, in the run's order. Other columns are ignored."""
        for name in self.kinds:
            if name not in cells:
                others = [column for column in cells.columns if column not in self.kinds]
                raise DataError(
                    f"The data lacks a feature of the model. {unknown('column', name, others)}"
                )
            cells.require_everywhere(name, "The model needs it.")
        columns = {name: read_feature(cells, name, kind) for name, kind in self.kinds.items()}
        return pd.DataFrame(columns, copy=False)
