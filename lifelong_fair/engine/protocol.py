"""The one place where rows pass from a stream to a strategy."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lifelong_fair.config import Settings
from lifelong_fair.contract.rows import Rows, Schema, Step
from lifelong_fair.contract.state import copy_of
from lifelong_fair.contract.strategy import Lookahead, NextTask, Strategy, reorders
from lifelong_fair.data.stream import Stream
from lifelong_fair.engine.devices import Devices
from lifelong_fair.engine.fitting import Fitter
from lifelong_fair.engine.seeding import seeded
from lifelong_fair.errors import StrategyError, listed
from lifelong_fair.store.json_values import to_json


@dataclass(frozen=True)
class Protocol:
    """Hands a strategy copies of training rows, and only those it is due."""

    stream: Stream
    strategy: Strategy
    settings: Settings
    devices: Devices

    def choose(self, index: int, pending: list[int], notes: dict[str, Any]) -> NextTask:
        """The task of step `index`: the next to arrive, unless the strategy may and does choose."""
        lookahead = self.settings.lookahead
        visible = pending[:lookahead] if isinstance(lookahead, int) else pending
        if index == 0 or len(visible) == 1 or not reorders(type(self.strategy)):
            return NextTask(pending[0])
        rows = {task: self.stream.train_rows(task).without_labels().clone() for task in visible}
        fit = Fitter(self.devices, f"choosing the task of step {index + 1}")
        with seeded(self.settings.seed, "order", index):
            choice = copy_of(self.strategy).choose_next(Lookahead(rows, notes), fit)
        if not isinstance(choice, NextTask) or choice.task not in visible:
            raise StrategyError(
                f"{type(self.strategy).__name__}.choose_next must return NextTask(task) with one "
                f"of {visible}, but gave {choice!r}."
            )
        # Rank 0 decides, in case rounding ever splits a tie differently.
        return self.devices.on_rank_zero(
            lambda: NextTask(int(choice.task), to_json(choice.divergences))
        )

    def learn(self, index: int, tasks: tuple[int, ...]) -> dict[str, Any]:
        """Let the strategy learn `tasks`, and return its report."""
        strategy, seed = self.strategy, self.settings.seed
        rows = Rows.concat([self.stream.train_rows(task) for task in tasks])
        if index > 0 and strategy.needs.later_labels == "unused":
            rows = rows.without_labels()
        names = listed((repr(self.stream.tasks[task]) for task in tasks), 3)
        fit = Fitter(self.devices, f"learning task {names}")
        with seeded(seed, "learn", index):
            report = strategy.train().learn(Step(index, tasks, rows), fit)
        try:
            plain: dict[str, Any] = json.loads(json.dumps(to_json(dict(report or {}))))
        except (TypeError, ValueError) as error:
            raise StrategyError(
                f"{type(strategy).__name__}.learn must return None or a JSON dict: {error}."
            ) from error
        return plain


def build(strategy: Strategy, schema: Schema, seed: int) -> None:
    with seeded(seed, "build"):
        strategy.build(schema)
    vars(strategy)["_is_built"] = True


def add_tasks(strategy: Strategy, tasks: Sequence[int], seed: int) -> None:
    for task in tasks:
        with seeded(seed, "add task", task):
            strategy.add_task(task)
