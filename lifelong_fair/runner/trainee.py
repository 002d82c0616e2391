"""A strategy that learns tasks and predicts, in memory. Rows reach a strategy only from here."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from itertools import chain
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from lifelong_fair.config import Settings
from lifelong_fair.data.late_labels import NEARLY_ALL
from lifelong_fair.data.schedule import Chooser
from lifelong_fair.errors import StrategyError, listed
from lifelong_fair.json_values import to_json
from lifelong_fair.runner.blank_labels import are_selected, completed, first_log_odds, log_odds_from
from lifelong_fair.runner.devices import Devices, run_environment
from lifelong_fair.runner.fitting.context import FitContext
from lifelong_fair.runner.fitting.fit import Fitter
from lifelong_fair.runner.fitting.shared_fits import SharedFits
from lifelong_fair.runner.prediction import Predictor, called_on
from lifelong_fair.runner.seeding import seeded
from lifelong_fair.store.checkpoint import Checkpoint
from lifelong_fair.store.migrations.states import migrated_state
from lifelong_fair.strategy.base import Lookahead, NextTask, Strategy, chooser_of
from lifelong_fair.strategy.context import inside
from lifelong_fair.strategy.layers import thumbnails
from lifelong_fair.strategy.modes import single_rows_allowed
from lifelong_fair.strategy.rows import Rows, Schema, Step
from lifelong_fair.strategy.size import state_bytes
from lifelong_fair.strategy.state import Blueprint, capture_state, copy_of, restore_state

if TYPE_CHECKING:
    from lifelong_fair.data.experiences import Experience


class Trainee:
    """Builds `strategy`, and hands it experiences, with each step seeded. Tasks go by number.

    Attributes
    ----------
    learned : list of int
        The tasks so far, as first met. `steps` counts the calls of `learn` that they took.
    context : FitContext
        That of its last launch.
    """

    context: FitContext

    def __init__(self, strategy: Strategy, schema: Schema, settings: Settings) -> None:
        self.strategy, self.settings, self.schema = strategy, settings, schema
        self.objective = schema.objective
        self.learned: list[int] = []
        self.steps = 0
        self.notes: dict[str, Any] = {}
        if not strategy.needs.objective:
            schema = schema.without_goal()
        if "_is_built" not in vars(strategy):
            with seeded(settings.seed, "build"):
                strategy.build(schema)
        vars(strategy)["_is_built"] = True
        self._blueprint = Blueprint(strategy)
        if strategy.needs.offline and settings.scored == "seen":
            self._untrained = copy_of(strategy)

    def start_afresh(self) -> None:
        """Put an offline strategy back to what it was when it was built."""
        self.strategy, self.learned, self.steps = copy_of(self._untrained), [], 0
        self._blueprint = Blueprint(self.strategy)

    @contextmanager
    def launched(self, devices: Devices, shared: SharedFits | None = None) -> Iterator[None]:
        """It can learn inside the block."""
        self.context = FitContext(devices, shared)
        with devices.launched():
            yield

    @property
    def chooser(self) -> Chooser | None:
        """For the schedule, if the strategy chooses its own order."""
        return self._choose if chooser_of(self.strategy) else None

    def _choose(self, pending: Mapping[int, Rows]) -> NextTask:
        visible, chooser = list(pending), chooser_of(self.strategy)
        if not self.steps or chooser is None:
            return NextTask(visible[0])
        rows = {task: own.clone() for task, own in pending.items()}
        with self._at_work("order"):
            fit = Fitter(self.context, f"choosing the task of step {self.steps + 1}")
            choice = copy_of(chooser).choose_next(Lookahead(rows, self.notes), fit)
            if not isinstance(choice, NextTask) or choice.task not in visible:
                raise StrategyError(
                    f"{type(chooser).__name__}.choose_next must return NextTask(task) with "
                    f"one of {visible}, but gave {choice!r}."
                )
            # Rank 0 decides, in case rounding ever splits a tie differently.
            plain = NextTask(int(choice.task), to_json(choice.divergences))
            return self.context.devices.on_rank_zero(lambda: plain)

    def learn(self, experience: "Experience") -> dict[str, Any]:
        """Take one step, and give the strategy's report. The rows become the strategy's own."""
        strategy, rows, tasks = self.strategy, experience.rows, experience.tasks
        again = set(tasks) <= set(self.learned)
        step = Step(self.steps, tuple(tasks), rows, again, _estimate=self._estimated_labels)
        self._add(tasks)
        with self._at_work("learn"), single_rows_allowed(strategy):
            if self.context.devices.count > 1 and any(
                map(nn.parameter.is_lazy, strategy.parameters())
            ):
                # DDP needs every parameter's shape before the first batch.
                called_on(rows[:2].clone(), strategy, strategy.eval())
            activity = f"learning task {listed(map(repr, tasks.values()), 3)}"
            fit = Fitter(self.context, activity)
            # Later on, another library's trainer may have left any mode behind.
            self.context.train(strategy, warns=not self.steps)
            report = strategy.learn(step, fit)
        self.steps += 1
        try:
            return dict(json.loads(json.dumps(to_json(dict(report or {})))))
        except (TypeError, ValueError) as error:
            raise StrategyError(
                f"{type(strategy).__name__}.learn must return None or a JSON dict: {error}."
            ) from error

    def keep_within_memory(self) -> int:
        """The bytes that the strategy carries on, once it has made any room that it must."""
        limit, held = self.settings.memory, self._held_bytes()
        while limit is not None and held > limit:
            with seeded(self.settings.seed, "make room", self.steps):
                self.strategy.make_room(held - limit)
            before, held = held, self._held_bytes()
            if held >= before:
                raise StrategyError(
                    f"{type(self.strategy).__name__} holds {held:,} bytes after call {self.steps} "
                    f"of learn, and --memory allows {limit:,}. Raise --memory, or give it a "
                    "smaller network or less to keep."
                )
        return held

    def _held_bytes(self) -> int:
        """The most in any process, so that all of them make the same room, or stop together."""
        return max(self.context.devices.from_all(state_bytes([self.strategy, self.notes])))

    def predict(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """Each row's score, and the prediction that it stands for."""
        with run_environment(self.settings.threads), seeded(self.settings.seed, "evaluate"):
            scores = Predictor(self.strategy, shape=self.objective.score_shape).scores(rows)
        return scores, self.objective.decide(scores)

    def represent(self, rows: Rows) -> Tensor | None:
        with run_environment(self.settings.threads), seeded(self.settings.seed, "evaluate"):
            return Predictor(self.strategy).representation(rows)

    def state(self, strict: bool = True) -> dict[str, Any]:
        """The strategy's. If `strict`, what a resumable one would lose is refused."""
        is_refused = strict and self.strategy.needs.resumable
        return capture_state(self.strategy, self._blueprint, is_refused)

    def restore(self, saved: Checkpoint) -> None:
        self.take_up(saved.strategy_state, chain(*saved.calls), len(saved.calls))
        self.notes = deepcopy(saved.ordering_notes)

    def take_up(
        self,
        state: Mapping[str, Any],
        learned: Iterable[int],
        steps: int,
        objects: Mapping[str, Any] | None = None,
    ) -> None:
        """Become the trainee that had this `state` and, by path, these `objects` beside it."""
        self._add(learned)
        self.steps = steps
        for path, value in (objects or {}).items():
            owner, _, name = path.rpartition(".")
            setattr(self.strategy.get_submodule(owner), name, value)
        restore_state(self.strategy, migrated_state(state, self.strategy))

    def _estimated_labels(self, rows: Rows) -> Tensor | None:
        """None where there is nothing to estimate. A numeric label has no classes to balance."""
        is_partial = 0 < int(rows.has_label.sum()) < NEARLY_ALL * len(rows)
        if not (is_partial and self.objective.has_classes):
            return None
        features = self._features(rows)
        with seeded(self.settings.seed, "selected"):
            if not (self.steps or are_selected(rows.y, features)):
                return None
        with seeded(self.settings.seed, "complete", self.steps):
            if not self.steps:
                log_odds = first_log_odds(rows.y, features, self.schema.n_classes)
            elif (calibrated := copy_of(self.strategy).label_log_odds(rows)) is not None:
                log_odds = calibrated
            else:
                log_odds = log_odds_from(self.predict(rows)[0])
            return completed(rows.y, log_odds, features)

    def _features(self, rows: Rows) -> Tensor:
        features = rows.map(lambda x: thumbnails(x, self.schema.image_shape))
        return torch.column_stack([features, one_hot(rows.group, self.schema.n_groups)])

    def _add(self, tasks: Iterable[int]) -> None:
        with self._blueprint.extended(self.strategy):
            for task in (task for task in tasks if task not in self.learned):
                with seeded(self.settings.seed, "add task", task):
                    self.strategy.add_task(task)
                self.learned.append(task)
        if not self.strategy.needs.resumable:
            self._blueprint.note_contents()

    @contextmanager
    def _at_work(self, purpose: str) -> Iterator[None]:
        with seeded(self.settings.seed, purpose, self.steps), inside(self.context):
            yield
            self.context.curves.mark()
            self.context.curves.flush()
