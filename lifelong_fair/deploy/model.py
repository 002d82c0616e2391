"""A saved run, opened for new raw rows."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lifelong_fair.config import HARDWARE, UNRECORDED, Settings
from lifelong_fair.data.stream import encode_rows, schema_of
from lifelong_fair.deploy.export import handed_over, noted_sizes, without_rows
from lifelong_fair.deploy.further_tasks import prepare_continuation, table_of
from lifelong_fair.deploy.new_rows import READING_OPTIONS as READING_OPTIONS
from lifelong_fair.deploy.new_rows import RowReader
from lifelong_fair.deploy.rare_values import RareValues
from lifelong_fair.deploy.saved_code import saved_strategy
from lifelong_fair.errors import ConfigError, RecordError, log
from lifelong_fair.options import instantiate
from lifelong_fair.readers.files.opening import Data
from lifelong_fair.readers.media.device import embedding_on
from lifelong_fair.readers.tabulate import origin
from lifelong_fair.runner.devices import Devices, run_environment
from lifelong_fair.runner.evaluation import trial_scores
from lifelong_fair.runner.execution import execute
from lifelong_fair.runner.preparation import Method
from lifelong_fair.runner.trainee import Trainee
from lifelong_fair.store.checkpoint import CHECKPOINT_FILE, MODEL_FILE, Checkpoint, way_to_a_model
from lifelong_fair.store.identity import differences, is_edited
from lifelong_fair.store.lineage import TRIAL
from lifelong_fair.store.result import RESULT_FILE, Result
from lifelong_fair.store.step_journal import StepJournal

LEARNING_SETTINGS = ("labelled", "all_rows", *HARDWARE, "threads", "probes", *UNRECORDED)


def load(folder: str | Path, *, strategy: object = None, trust_code: bool = False) -> "Model":
    """Open a run's folder, or an export's. Nothing is unpickled but tensors and plain values.

    Parameters
    ----------
    strategy
        The run's strategy, if it is not a registered plug-in: its class, ``file.py:Class``, or a
        fresh object.
    trust_code
        Instead, import whatever strategy and encoder the folder names.
    """
    path = Path(folder) / CHECKPOINT_FILE
    if not path.is_file() and path.with_name(MODEL_FILE).is_file():
        path = path.with_name(MODEL_FILE)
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
    frozen model that has moved. ``allow_drift=True`` takes a column that is far larger or smaller
    than in training, or blank or of unseen values in nearly every row, which is otherwise refused.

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
    saved : Checkpoint
    reader : RowReader
    """

    def __init__(self, folder: Path, saved: Checkpoint, strategy: object, trust_code: bool) -> None:
        self.folder, self.saved, self._header = folder, saved, saved.header
        self._given, self._trust_code = strategy, trust_code
        method, header = self._method(), saved.header
        self.reader = RowReader(saved, method.strategy.needs.task_at_prediction, folder)
        self.tasks: list[str] = list(saved.header["tasks"])
        self.target, self.label_values = self.reader.recipe.target, self.reader.recipe.label_values
        self._trainee = self._untrained(method, self._settings({}))
        self._trainee.restore(saved)
        self.strategy, self.objective = self._trainee.strategy.eval(), self._trainee.objective
        if differences(header, now := header | method.code) or is_edited(header, now):
            self._check_changed_code()

    def _check_changed_code(self) -> None:
        changed = f"The code of {self._header['strategy']} has changed since the run"
        if not (then := self.saved.steps[-1].get(TRIAL)):
            log.warning("Warning: %s, which kept no scores to check it by.", changed)
        elif len(now := trial_scores(self._trainee)) != len(then) or not np.allclose(
            now, then, rtol=1e-3, atol=1e-3
        ):
            raise RecordError(
                f"{changed}, and the model now gives other scores. Train it again, or give the "
                "code as it was with --strategy."
            )

    @property
    def trainee(self) -> Trainee:
        self._trainee.strategy = self.strategy  # A user may have replaced it.
        return self._trainee

    def predict(self, data: Data, *, representation: bool = False, **reading: Any) -> pd.DataFrame:
        """A ``score`` and a ``prediction`` for every row, in order, beside what identifies it.

        For classes there is a ``score_NAME`` for each. ``predicted_value`` is what the predicted
        class stands for in the data. `data` may also be images alone: a folder, file or glob.
        With `representation`, the columns ``z0``, ``z1``, ... hold the fair representation.
        """
        name, allow_drift = reading.get("task_name"), reading.get("allow_drift", False)
        with self.reader.cells(data, reading) as cells:
            self.reader.refuse_other_tasks(cells, name)
            rows, frame = self.reader.rows(cells, name, allow_drift), origin(cells)
        for notice in cells.notices:
            log.warning(notice)
        scores, prediction = self.trainee.predict(rows)
        frame = self.reader.recipe.with_predictions(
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

    def learn(
        self, data: Data, *, out: str | Path, same_task: bool = False, **options: Any
    ) -> Result:
        """Learn the tasks in `data`, and save the outcome as a run of its own in `out`.

        A task that it has met already must bring labels, which are then trained on, and all its
        own rows. `same_task` says that the rows stand for it, though they are not recognised.
        This model and its folder stay as they are. `options` are the reading keywords, and the
        settings in `LEARNING_SETTINGS`, such as ``labelled="all"``.
        """
        if self._header.get("exported"):
            raise ConfigError(
                f"{self.folder} holds an exported model, which lacks the kept rows that learning "
                "needs. Learn with the run that it came from, and export that again."
            )
        if Path(out).resolve() == self.folder.resolve():
            raise ConfigError(
                "--out must be a new folder, so that the saved run's results are kept."
            )
        settings = self._settings({k: options.pop(k) for k in LEARNING_SETTINGS if k in options})
        vouched = {"same_task": same_task, "allow_drift": bool(options.get("allow_drift"))}
        with run_environment(settings.threads), embedding_on(settings.accelerator):
            devices = Devices(settings)
            with self.reader.cells(data, options) as cells:
                task = self.reader.task(cells, options.get("task_name"))
                method = self._method()
                trainee = self._untrained(method, settings)
                run = prepare_continuation(self.saved, method, trainee, cells, task, **vouched)
            return execute(run, devices, Path(out))

    def export(self, out: str | Path, *, data: Data | None = None) -> Path:
        """Write a model to hand over: it holds no kept rows, and no value that few people have.

        It predicts as this one does, but takes a rare category for one that it has not seen.
        `load` opens the folder `out`. Gives the path of the one file in it. `data` are the run's
        rows, to count values in if the run did not.
        """
        path = Path(out) / MODEL_FILE
        if any(path.with_name(name).exists() for name in (CHECKPOINT_FILE, RESULT_FILE)):
            raise ConfigError(f"{out} holds a run, whose files hold rows. Choose another --out.")
        if path.exists():
            raise ConfigError(f"{path} exists already. Delete it, or choose another --out.")
        blank = self._untrained(self._method(), self._settings({}))
        state = without_rows(self.trainee, blank)
        handed_over(self.saved, state, self._rare_values(data)).save(path, StepJournal())
        return path

    def _rare_values(self, data: Data | None) -> RareValues:
        encoding, noted = self.reader.encoding, noted_sizes(self.saved)
        if data is None:
            way_out = "Give the rows that it was trained on, with --data."
            return RareValues.of(self.trainee, encoding, noted, [], way_out)
        if noted and encoding.rare is not None:
            raise ConfigError("This run has counted its values itself. Leave out --data.")
        with self.reader.cells(data, {}) as cells:
            table = table_of(self.saved, cells, self.reader.task(cells, None))
        rows = encode_rows(table, encoding, np.arange(len(table)))
        return RareValues.of(self.trainee, encoding, noted, [rows], "")

    def _settings(self, chosen: dict[str, Any]) -> Settings:
        left_out = ("benchmark", "strategy", *HARDWARE)
        kept = {k: v for k, v in self._header["config"].items() if k not in left_out}
        # From here on, labels come when the user has them.
        in_use = {"label_delay": None, "labels_of": "all", "scored": "end"}
        return instantiate(Settings, kept | in_use | chosen)

    def _method(self) -> Method:
        return Method.around(*saved_strategy(self._header, self._given, self._trust_code))

    def _untrained(self, method: Method, settings: Settings) -> Trainee:
        reader = self.reader
        schema = schema_of(reader.encoding, tuple(reader.groups), reader.recipe, settings)
        return Trainee(method.strategy, schema, settings)
