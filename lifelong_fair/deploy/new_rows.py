"""Reads new raw rows as a saved run read its own."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from lifelong_fair.data.drift import refuse_drift
from lifelong_fair.data.encoding import Encoding
from lifelong_fair.errors import ConfigError, DataError, listed, unknown
from lifelong_fair.options import instantiate, options_of
from lifelong_fair.readers.cells import Cells
from lifelong_fair.readers.columns.groups_and_tasks import known_groups, read_sensitive, read_task
from lifelong_fair.readers.doubts import ROWS
from lifelong_fair.readers.files.finding import images_alone
from lifelong_fair.readers.files.opening import Data, Opening, open_sheets
from lifelong_fair.readers.recipe import Recipe
from lifelong_fair.readers.roles import WHERE_MEDIA_LIE, Roles
from lifelong_fair.readers.sheet import tidy
from lifelong_fair.readers.spellings import matches, positions_in, spelling
from lifelong_fair.readers.tabulate import media_of
from lifelong_fair.store.checkpoint import Checkpoint
from lifelong_fair.strategy.rows import Rows

READING_OPTIONS = (
    "task_name",
    "id",
    "sheet",
    "encoding",
    "missing",
    "decimal",
    "date_order",
    "last_year",
    "vouch",
    "allow_drift",
    *WHERE_MEDIA_LIE,
)


def _parts_of(cells: Cells) -> list[np.ndarray]:
    """Each row's file and, even for a model that does not read it, its cell in the task column."""
    if (name := cells.roles.task) and name in cells and not cells.roles.period:
        return [cells.sheet_of_row, pd.factorize(cells.raw(name))[0]]
    return [cells.sheet_of_row]


class RowReader:
    """`needs_task` says whether the strategy predicts from it. `folder` is for messages."""

    def __init__(self, saved: Checkpoint, needs_task: bool, folder: Path) -> None:
        self.recipe, self.encoding = Recipe(**saved.recipe), Encoding.from_json(saved.encoding)
        self.tasks, self.groups = saved.header["tasks"], saved.header["groups"]
        self.needs_task = needs_task
        self.needs_group = saved.header["needs"]["group_at_prediction"] or bool(
            self.encoding.groups
        )
        self._strategy, self._folder = saved.header["strategy"], folder
        self._has_rate = saved.header["config"].get("approval_rate") is not None

    @contextmanager
    def cells(self, data: Data, reading: Mapping[str, Any]) -> Iterator[Cells]:
        for key in reading.keys() - set(READING_OPTIONS):
            raise ConfigError(unknown("option", key, READING_OPTIONS))
        given = {k: v for k, v in reading.items() if k in options_of(Roles) and v is not None}
        # The run's marks and orders are in its conventions, which the new file may overrule.
        # New images never lie in the run's folder of them, where others may have their names.
        fresh = {"min_task_rows": 1, **dict.fromkeys(("decimal", "date_order", *WHERE_MEDIA_LIE))}
        roles = instantiate(Roles, self.recipe.roles | fresh | given)
        roles.missing = (*roles.missing, *self.recipe.roles["missing"])
        roles.vouch = tuple(dict.fromkeys((*self.recipe.roles["vouch"], *roles.vouch)))
        recipe, chosen = self.recipe, (reading.get("sheet"), reading.get("encoding"))
        opening = Opening(roles, *chosen, recipe.encoding, recipe.kinds)
        if roles.image and isinstance(data, str | Path):
            folder, names = images_alone(str(data))
            if names:
                data = {folder.resolve().name: pd.DataFrame({roles.image: names})}
                roles.image_folder = roles.image_folder or folder
        saved = recipe.for_new_rows(self.encoding.categories, self.groups, self.tasks)
        with open_sheets(data, opening) as sheets:
            cells = Cells(sheets, roles, saved)
            if "id" in given:
                cells.find(given["id"], "id")
            for name in set(roles.vouch) - {ROWS, *self.recipe.roles["vouch"]}:
                cells.find(name, "--vouch")
            yield cells

    def task(self, cells: Cells, name: object) -> pd.Categorical:
        """`name` if there is one, or else the task column, or else each file's name."""
        if name is not None and tidy(name):
            name = matches(self.tasks, [spelling(name)])[0] or spelling(name)
            return pd.Categorical.from_codes(np.zeros(len(cells), dtype=int), [name])
        column = cells.roles.task
        if column and column not in cells:
            cells.roles = replace(cells.roles, task=None, period=None)
        if cells.roles.task is None and not cells.sheets[0].task_name:
            missing = f"The data has no column {column!r}" if column else "A DataFrame has no name"
            raise DataError(f"{missing}, so its task is not known. Give it with task_name=.")
        return read_task(cells)

    def rows(self, cells: Cells, task_name: object, allow_drift: bool = False) -> Rows:
        """Encoded rows. The task and the group are read only if the strategy may see them."""
        features = self.recipe.read_features(cells)
        group = task = np.zeros(len(cells), dtype=np.int64)
        if self.needs_group:
            group = known_groups(cells, read_sensitive(cells), self.groups)
        if self.needs_task:
            task = self._learned_tasks(cells, self.task(cells, task_name))
        media = media_of(cells, self.recipe)
        if not allow_drift:
            refuse_drift(self.encoding, features, media, [*_parts_of(cells), task], "--allow-drift")
        x = self.encoding.inputs(features, group, media)
        for notice in self.encoding.surprises(features):
            cells.note(notice)
        y = np.full(len(cells), np.nan, np.float32)
        return Rows(x, *map(torch.from_numpy, (y, group, task)))

    def refuse_other_tasks(self, cells: Cells, task_name: object) -> None:
        """A rate holds only in the task that was learned, though the strategy is not told it."""
        # A model that noted nothing of its rows is older than this rule, and decides as it did.
        if self.needs_task or not self._has_rate or self.encoding.usual is None:
            return
        if task_name is not None or (cells.roles.task and cells.roles.task in cells):
            named = self.task(cells, task_name).dropna()
            for other in named[positions_in(self.tasks, named) < 0][:1]:
                raise DataError(
                    f"{self._strategy} meets its approval rate in {listed(self.tasks)} only, and "
                    f"has not learned {other!r}. Train with --strategy parity_shift or, if these "
                    "rows are like that task's, name it with --task-name."
                )

    def _learned_tasks(self, cells: Cells, task: pd.Categorical) -> np.ndarray:
        numbers = positions_in(self.tasks, task)
        if (numbers < 0).any():
            row = int(numbers.argmin())
            need = f"{self._strategy} needs each row's task"
            if pd.isna(task[row]):
                raise DataError(f"{need}, and it is blank on {cells.where(row)}.")
            raise DataError(
                f"{need}, and has not learned {task[row]!r}. Learn it first, with `lifelong-fair "
                f"learn {shlex.quote(str(self._folder))} --data FILE --out NEW_DIR`, or name a "
                f"learned one with --task-name: {listed(self.tasks, 8)}."
            )
        return numbers
