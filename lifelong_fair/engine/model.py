"""A saved run, opened for new raw rows."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from lifelong_fair.config import DISPLAY, HARDWARE, Settings
from lifelong_fair.contract.rows import Rows
from lifelong_fair.data.encoding import Encoding
from lifelong_fair.data.stream import schema_of
from lifelong_fair.engine.continuation import prepare_continuation
from lifelong_fair.engine.devices import Devices, run_environment
from lifelong_fair.engine.loop import walk
from lifelong_fair.engine.preparation import Method
from lifelong_fair.engine.saved_code import saved_strategy
from lifelong_fair.engine.trainee import Trainee
from lifelong_fair.errors import ConfigError, DataError, RecordError, listed, log, unknown
from lifelong_fair.ingest.categories import positions_in
from lifelong_fair.ingest.file_finding import images_alone
from lifelong_fair.ingest.groups_and_tasks import known_groups, read_sensitive, read_task
from lifelong_fair.ingest.raw_cells import Cells
from lifelong_fair.ingest.recipe import Recipe
from lifelong_fair.ingest.roles import WHERE_MEDIA_LIE, Roles
from lifelong_fair.ingest.sheet import tidy
from lifelong_fair.ingest.spellings import matches, spelling
from lifelong_fair.ingest.tabulate import media_of, origin
from lifelong_fair.ingest.user_files import Data, Opening, open_sheets
from lifelong_fair.options import instantiate, options_of
from lifelong_fair.store.checkpoint import CHECKPOINT_FILE, Checkpoint, way_to_a_model
from lifelong_fair.store.identity import differences, is_edited
from lifelong_fair.store.result import RESULT_FILE, Result

READING_OPTIONS = (
    "task_name",
    "id",
    "sheet",
    "encoding",
    "missing",
    "decimal",
    "date_order",
    "last_year",
    *WHERE_MEDIA_LIE,
)
LEARNING_SETTINGS = ("labelled", *HARDWARE, "threads", "probes", *DISPLAY)


def load(folder: str | Path, *, strategy: object = None, trust_code: bool = False) -> "Model":
    """Open a run's folder. Nothing is unpickled but tensors and plain values.

    Parameters
    ----------
    strategy
        The run's strategy, if it is not a registered plug-in: its class, ``file.py:Class``, or a
        fresh object.
    trust_code
        Instead, import whatever strategy and encoder the folder names.
    """
    path = Path(folder) / CHECKPOINT_FILE
    if not path.is_file():
        advice = f" {way_to_a_model(path.parent)}" * path.with_name(RESULT_FILE).exists()
        raise RecordError(f"{folder} holds no saved model: it has no {CHECKPOINT_FILE}.{advice}")
    checkpoint = Checkpoint.load(path)
    if not checkpoint.is_finished:
        raise RecordError(f"The run in {folder} is not finished. Repeat its command to resume it.")
    return Model(Path(folder), checkpoint, strategy, trust_code)


class Model:
    """The final model of a run, with its encoding. Get one from `load`.

    Its methods take a DataFrame, a file, a folder or a glob, and these keywords: ``task_name``
    (the task of every row), ``id``, ``sheet``, ``encoding``, ``missing``, ``decimal``,
    ``date_order``, ``last_year``, ``image_folder``, and ``image_model`` or ``text_model`` for a
    frozen model that has moved.

    Attributes
    ----------
    strategy : Strategy
        The trained strategy.
    tasks : list of str
        The tasks it has learned.
    target : {"binary", "classes", "numeric"}
    objective : Objective
        What its run was scored by.
    label_values : list of str
        What the predictions 0, 1, ... stand for, unless the label is numeric.
    """

    def __init__(self, folder: Path, saved: Checkpoint, strategy: object, trust_code: bool) -> None:
        self.folder, self._saved, self._header = folder, saved, saved.header
        self._given, self._trust_code = strategy, trust_code
        self._recipe, self._encoding = Recipe(**saved.recipe), Encoding.from_json(saved.encoding)
        self.tasks: list[str] = list(saved.header["tasks"])
        self.target, self.label_values = self._recipe.target, self._recipe.label_values
        self._trainee = self._untrained(self._method(), self._settings({}))
        self._trainee.restore(saved)
        self.strategy, self.objective = self._trainee.strategy.eval(), self._trainee.objective

    def predict(self, data: Data, *, representation: bool = False, **reading: Any) -> pd.DataFrame:
        """A ``score`` and a ``prediction`` for every row, in order, beside what identifies it.

        For classes there is a ``score_NAME`` for each. ``predicted_value`` is what the predicted
        class stands for in the data. `data` may also be images alone: a folder, file or glob.
        With `representation`, the columns ``z0``, ``z1``, ... hold the fair representation.
        """
        with self._cells(data, reading) as cells:
            rows, frame = self._rows(cells, reading.get("task_name")), origin(cells)
        self._trainee.strategy = self.strategy  # A user may have replaced it.
        scores, prediction = self._trainee.predict(rows)
        frame = self._recipe.with_predictions(
            frame, self.objective.score_columns(scores), prediction.numpy()
        )
        if representation:
            if (z := self._trainee.represent(rows)) is None:
                raise ConfigError(f"{self._header['strategy']} has no representation.")
            frame = frame.join(pd.DataFrame(z.numpy()).add_prefix("z"))
        return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) else frame

    def represent(self, data: Data, **reading: Any) -> pd.DataFrame:
        """The fair representation of every row."""
        return self.predict(data, representation=True, **reading).filter(regex=r"^z\d+$")

    def learn(self, data: Data, *, out: str | Path, **options: Any) -> Result:
        """Learn the new tasks in `data`, and save the outcome as a run of its own in `out`.

        This model and its folder stay as they are. `options` are the reading keywords, and the
        settings in `LEARNING_SETTINGS`, such as ``labelled="all"``.
        """
        if Path(out).resolve() == self.folder.resolve():
            raise ConfigError(
                "--out must be a new folder, so that the saved run's results are kept."
            )
        settings = self._settings({k: options.pop(k) for k in LEARNING_SETTINGS if k in options})
        with run_environment(settings.threads):
            devices = Devices(settings)
            with self._cells(data, options) as cells:
                task = self._task(cells, options.get("task_name"))
                method = self._method()
                trainee = self._untrained(method, settings)
                run = prepare_continuation(self._saved, method, trainee, cells, task)
            return walk(run, devices, Path(out))

    def _settings(self, chosen: dict[str, Any]) -> Settings:
        left_out = ("benchmark", "strategy", *HARDWARE)
        kept = {k: v for k, v in self._header["config"].items() if k not in left_out}
        return instantiate(Settings, kept | chosen)

    def _method(self) -> Method:
        return Method.around(*saved_strategy(self._header, self._given, self._trust_code))

    def _untrained(self, method: Method, settings: Settings) -> Trainee:
        header, strategy = self._header, method.strategy
        now = header | method.code
        if differences(header, now) or is_edited(header, now):
            log.warning("Warning: the code of %s has changed since the run.", header["strategy"])
        schema = schema_of(self._encoding, tuple(header["groups"]), self._recipe, settings)
        return Trainee(strategy, schema, settings)

    @contextmanager
    def _cells(self, data: Data, reading: Mapping[str, Any]) -> Iterator[Cells]:
        for key in reading.keys() - set(READING_OPTIONS):
            raise ConfigError(unknown("option", key, READING_OPTIONS))
        given = {k: v for k, v in reading.items() if k in options_of(Roles) and v is not None}
        # The run's marks and orders are in its conventions, which the new file may overrule.
        # New images never lie in the run's folder of them, where others may have their names.
        fresh = {"min_task_rows": 1, **dict.fromkeys(("decimal", "date_order", *WHERE_MEDIA_LIE))}
        roles = instantiate(Roles, self._recipe.roles | fresh | given)
        roles.missing = (*roles.missing, *self._recipe.roles["missing"])
        recipe, chosen = self._recipe, (reading.get("sheet"), reading.get("encoding"))
        opening = Opening(roles, *chosen, recipe.encoding, recipe.kinds)
        if roles.image and isinstance(data, str | Path):
            folder, names = images_alone(str(data))
            if names:
                data = {folder.resolve().name: pd.DataFrame({roles.image: names})}
                roles.image_folder = roles.image_folder or folder
        saved = recipe.for_new_rows(self._encoding.categories, self._header["groups"], self.tasks)
        with open_sheets(data, opening) as sheets:
            cells = Cells(sheets, roles, saved)
            if "id" in given:
                cells.find(given["id"], "id")
            yield cells

    def _task(self, cells: Cells, name: object) -> pd.Categorical:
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

    def _rows(self, cells: Cells, task_name: object) -> Rows:
        """Encoded rows. The task and the group are read only if the strategy may see them."""
        features = self._recipe.read_features(cells)
        group = task = np.zeros(len(cells), dtype=np.int64)
        if self._header["sees_group"]:
            group = known_groups(cells, read_sensitive(cells), self._header["groups"])
        if self.strategy.needs.task_at_prediction:
            task = self._learned_tasks(cells, self._task(cells, task_name))
        x = self._encoding.inputs(features, group, media_of(cells, self._recipe))
        for notice in (*cells.notices, *self._encoding.surprises(features)):
            log.warning(notice)
        y = np.full(len(cells), np.nan, np.float32)
        return Rows(x, *map(torch.from_numpy, (y, group, task)))

    def _learned_tasks(self, cells: Cells, task: pd.Categorical) -> np.ndarray:
        numbers = positions_in(self.tasks, task)
        if (numbers < 0).any():
            row = int(numbers.argmin())
            need = f"{self._header['strategy']} needs each row's task"
            if pd.isna(task[row]):
                raise DataError(f"{need}, and it is blank on {cells.where(row)}.")
            raise DataError(
                f"{need}, and has not learned {task[row]!r}. Learn it first, with `lifelong-fair "
                f"learn {shlex.quote(str(self.folder))} --data FILE --out NEW_DIR`, or name a "
                f"learned one with --task-name: {listed(self.tasks, 8)}."
            )
        return numbers
