"""Evaluates a run after each step, saves it, and at the end makes its result."""

import time
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from lifelong_fair.errors import log
from lifelong_fair.machine import give_back_freed_memory
from lifelong_fair.metrics.kinds import objective_of
from lifelong_fair.options import as_json, changed_options
from lifelong_fair.runner.evaluation import Evaluator, trial_scores
from lifelong_fair.runner.preparation import PreparedRun
from lifelong_fair.runner.scoring_alone import try_alone
from lifelong_fair.runner.seeding import seeded
from lifelong_fair.store.checkpoint import CHECKPOINT_FILE, Checkpoint
from lifelong_fair.store.curve_files import save_curves
from lifelong_fair.store.derivation import build_record, counted_by_task
from lifelong_fair.store.lineage import (
    BEFORE,
    EVALUATED,
    FITTING,
    TRIAL,
    WHEN_LEARNED,
    inherited_steps,
    pending_tasks,
)
from lifelong_fair.store.matrices import scores_all_tasks
from lifelong_fair.store.result import Result
from lifelong_fair.store.run_folder import save_result
from lifelong_fair.store.step_journal import StepJournal
from lifelong_fair.strategy.rows import Rows

# The most work that an interruption can cost a run whose model is not kept, beyond its last step.
UNSAVED_SECONDS = 30


class Recorder:
    """Works on rank 0 alone. The caller adds each step to `steps`."""

    def __init__(
        self, run: PreparedRun, steps: list[dict[str, Any]], folder: Path | None, keeps_model: bool
    ) -> None:
        self.run, self.steps, self.folder, self.keeps_model = run, steps, folder, keeps_model
        self.evaluator, self.journal = (
            Evaluator(run.stream, objective_of(run.header)),
            StepJournal(),
        )
        self.saved_at = time.monotonic()
        self._ahead: dict[str, Any] = {}

    def score_ahead(self, names: list[str]) -> None:
        """For its forward transfer, score the task that is due, unless the last step has."""
        run, self._ahead = self.run, {}
        if self._scores_one_task(len(self.steps) - 1):
            self._choose_where_to_score()
            with seeded(run.settings.seed, "evaluate"):
                task = run.stream.tasks.index(names[0])
                self._ahead[BEFORE] = [task, self.evaluator.measure_task(run.strategy, task)]

    def evaluate_and_save(self) -> None:
        run, trainee, step = self.run, self.run.trainee, self.steps[-1]
        # Captured even with nowhere to save it, so that unsaveable state always fails early.
        state = trainee.state()
        self._choose_where_to_score()
        with seeded(run.settings.seed, "evaluate"):
            is_last = not pending_tasks(run.header, self.steps)
            step |= self._measure(step["tasks"], is_last) | self._ahead
            if self.folder and self.keeps_model:
                step[WHEN_LEARNED] = self.evaluator.as_learned(run.strategy, step)
                if is_last:
                    step[TRIAL] = trial_scores(trainee)
        points = trainee.context.curves.take_points()
        if not self.folder:
            return
        save_curves(self.folder, len(self.steps) - 1, points)
        if self.keeps_model or time.monotonic() - self.saved_at >= UNSAVED_SECONDS:
            checkpoint = Checkpoint(run.header, self.steps, *self._reading, state, trainee.notes)
            checkpoint.save(self.folder / CHECKPOINT_FILE, self.journal)
            self.saved_at = time.monotonic()

    @cached_property
    def _reading(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return asdict(self.run.stream.recipe), asdict(self.run.stream.encoding)

    def _scores_one_task(self, step: int) -> bool:
        """Scoring all at every step would cost the square of their number."""
        own, n_steps = step - inherited_steps(self.run.header), len(self.run.stream.schedule.tasks)
        return self.run.settings.scored == "end" and own > 0 and not scores_all_tasks(own, n_steps)

    def _measure(self, names: list[str], is_last: bool) -> dict[str, Any]:
        strategy, scored = self.run.strategy, self.run.settings.scored
        tasks = [*map(self.run.stream.tasks.index, names)]
        if self._scores_one_task(len(self.steps) - 1):
            return {
                "metrics": dict.fromkeys(self.steps[-2]["metrics"]),
                "squared_gaps": [None for _ in self.steps[-2]["squared_gaps"]],
                "per_task": self.evaluator.measure_task(strategy, tasks[0]),
                EVALUATED: tasks,
            }
        if scored == "end":
            return self.evaluator.measure(strategy)
        # An upper bound is scored on the others' tasks.
        found = self.evaluator.measure_now(strategy, tasks[len(tasks) > 1 :], self.keeps_model)
        if scored == "live" and is_last:  # Once more, for what has been forgotten.
            found["per_task"] = self.evaluator.measure(strategy)["per_task"]
            del found[EVALUATED]
        return found

    def conclude(self) -> Result:
        run, seed = self.run, self.run.settings.seed
        give_back_freed_memory()  # Or Arrow's, for the predictions, comes on top of learning's.
        self._choose_where_to_score()
        with seeded(seed, "evaluate"):
            predictions = self._predictions() if self.keeps_model else None
            is_last_scored = run.settings.scored == "end"
            tallies = self.evaluator.tallies(run.strategy) if is_last_scored else None
            probes = self.evaluator.probe(run.strategy, seed) if run.settings.probes else {}
        # Last, since a strategy that keeps state in its class would be changed by it.
        found = try_alone(run.strategy, self._rows_to_try(), run.trainee.objective.score_shape)
        notices = [*run.header["notices"], *self._changed_options(), *found.notices(run.strategy)]
        header = run.header | {"notices": notices, "row_scoring": found.verdict}
        result = Result(build_record(header, self.steps, tallies, probes), predictions)
        for notice in result.record["notices"][len(run.header["notices"]) :]:
            log.warning(notice)
        return save_result(self.folder, result) if self.folder else result

    def _rows_to_try(self) -> Rows:
        stream = self.run.stream
        return stream.held_out["test"] if len(stream.test_origin) else stream.all_rows("train")

    def _predictions(self) -> pd.DataFrame | None:
        if self.run.settings.scored == "end":
            return self.evaluator.predictions(self.run.strategy).reset_index(drop=True)
        counted = counted_by_task(self.run.header, self.steps)
        if any("scores" not in own for own in counted.values()):
            return None  # It was begun by a grid that kept no models.
        return self.evaluator.predictions_made(counted).reset_index(drop=True)

    def _changed_options(self) -> list[str]:
        """A notice for each that `build` or `learn` has changed. None is theirs to fill in."""
        strategy, recorded = self.run.strategy, self.run.header["config"]["strategy"]
        return [
            f"{type(strategy).__name__} changed {name} to {now!r} during the run. "
            f"The config holds the {recorded[name]!r} that it started from."
            for name, now in changed_options(strategy).items()
            if recorded.get(name) not in (None, as_json(now))
        ]

    def _choose_where_to_score(self) -> None:
        """A strategy that has not used the device may be written for the CPU alone."""
        if any(step[FITTING]["hardware"] for step in self.steps):
            self.evaluator.use(self.run.trainee.context.devices.device, self.run.strategy)
