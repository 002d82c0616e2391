"""Scores a strategy on validation and test rows."""

import warnings
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from lifelong_fair.data.late_labels import digest_of, sketch_of
from lifelong_fair.data.stream import Stream
from lifelong_fair.errors import first_line, log
from lifelong_fair.json_values import to_json
from lifelong_fair.metrics.accumulators import TaskAUC
from lifelong_fair.metrics.figures import PROBE_METRICS, mean_over_seeds, mean_over_tasks
from lifelong_fair.metrics.objective import Columns, Objective
from lifelong_fair.runner.prediction import Predictor
from lifelong_fair.runner.trainee import Trainee
from lifelong_fair.store.derivation import stacked, step_figures
from lifelong_fair.store.lineage import EVALUATED, LATE, SCORED
from lifelong_fair.store.matrices import SHORT_STREAM
from lifelong_fair.strategy.base import Strategy
from lifelong_fair.strategy.placement import CPU, Mover
from lifelong_fair.strategy.rows import Rows

PROBE_FIT_ROWS = 8_000
PROBE_TEST_ROWS = 50_000
_TRIAL_ROWS = 256
_ALL = slice(None)


class Evaluator:
    """Holds the validation and test rows, which a strategy never gets."""

    def __init__(self, stream: Stream, objective: Objective) -> None:
        self._stream, self._objective = stream, objective
        self._shape = stream.schema.n_groups, len(stream.tasks)
        self._test = stream.held_out["test"]
        self._move, self._needs_cpu = Mover(CPU), False

    def use(self, device: torch.device, strategy: Strategy) -> None:
        """Score on `device` from now on, if `strategy` can. The rows go there once."""
        if self._needs_cpu or device == CPU:
            return
        if device != self._move.device:
            self._move = Mover(device)
        try:
            # Trying must not move the generators.
            with torch.random.fork_rng([device]):
                tried = self._test if len(self._test) else self._stream.all_rows("train")[:2]
                predictor, rows = self._predictor(strategy), self._move(tried)[:2]
                predictor.scores(rows), predictor.representation(rows)
        except (RuntimeError, TypeError) as error:
            self._move, self._needs_cpu = Mover(CPU), True
            log.warning(
                "Warning: %s is scored on the CPU, since it fails on %s: %s",
                *(type(strategy).__name__, device, first_line(error)),
            )

    def _predictor(self, strategy: Strategy) -> Predictor:
        return Predictor(strategy, self._move.device, self._objective.score_shape)

    def _scored(self, predictor: Predictor, part: str, place: slice = _ALL) -> Columns:
        held = self._stream.held_out[part]
        rows = held[place]
        return predictor.scores(self._move(held)[place]), rows.y, rows.group, rows.task

    def _by_task(self, scored: Columns, n_tasks: int) -> tuple[np.ndarray, dict[str, Any]]:
        tally = self._objective.tally(scored, self._shape[0], n_tasks)
        return tally, self._objective.per_task(scored, tally, self._stream.recipe.label_values)

    def measure(self, strategy: Strategy) -> dict[str, Any]:
        """One step's figures on the test rows of every task, learned or not."""
        scored = self._scored(self._predictor(strategy), "test")
        tally, per_task = self._by_task(scored, self._shape[1])
        found, own = step_figures(self._objective, tally, per_task), list(self._stream.arrival)
        if len(own) < self._shape[1] > SHORT_STREAM:  # It adds tasks to a long saved run.
            found |= {"per_task": to_json({n: v[own] for n, v in per_task.items()}), EVALUATED: own}
        return found

    def measure_task(self, strategy: Strategy, task: int) -> dict[str, Any]:
        """The ``per_task`` of a step that scores this one alone."""
        scored = self._scored(self._predictor(strategy), "test", self._place("test", task))
        return dict(to_json(self._by_task(_as_one_task(scored), 1)[1]))

    def measure_now(self, strategy: Strategy, tasks: list[int], keeps: bool) -> dict[str, Any]:
        """One step's figures where its own model counts for its `tasks`. It `keeps` the scores."""
        predictor, objective = self._predictor(strategy), self._objective
        measured = [self._counted(predictor, task, keeps) for task in tasks]
        step = {SCORED: [counted for counted, _ in measured]}
        found = step_figures(objective, *stacked(step[SCORED]))
        if objective.criterion.by_steps:
            (scores, y, group, task), arrival = measured[0][1], self._stream.arrival
            tasks = list(arrival[: arrival.index(tasks[0]) + 1])
            place = torch.tensor(arrival).argsort()[task]
            tally, found["per_task"] = self._by_task((scores, y, group, place), len(tasks))
            found["metrics"] |= objective.summarise_together(tally)
        return dict(to_json(step | found | {EVALUATED: tasks}))

    def _place(self, part: str, task: int) -> slice:
        """Of the rows that count for a task: its own, or those of all tasks up to it."""
        own = self._stream.places[part][task]
        return slice(0, own.stop) if self._objective.criterion.by_steps else own

    def _counted(self, predictor: Predictor, task: int, keeps: bool) -> tuple[Any, Columns]:
        """What a step holds under `SCORED` for one task, and its scored test rows."""
        validation, test = (
            self._scored(predictor, part, self._place(part, task))
            for part in ("validation", "test")
        )
        tally, figures = self._by_task(_as_one_task(test), 1)
        others = self._objective.tally(_as_one_task(validation), self._shape[0], 1)
        counted: dict[str, Any] = {
            "tallies": {"validation": others[0], "test": tally[0]},
            "figures": {name: values[0] for name, values in figures.items()},
        }
        if keeps:
            counted["scores"] = b64encode(test[0].numpy().astype("<f4").tobytes()).decode()
        return counted, test

    def tallies(self, strategy: Strategy) -> dict[str, np.ndarray]:
        predictor = self._predictor(strategy)
        return {
            part: self._objective.tally(self._scored(predictor, part), *self._shape)
            for part in ("validation", "test")
        }

    def as_learned(self, strategy: Strategy, step: Mapping[str, Any]) -> dict[str, Any]:
        """What an audit and late labels are compared with, for the tasks of a step."""
        stream, predictor, found = self._stream, self._predictor(strategy), {}
        schedule, late = stream.schedule.suited_to(strategy, "end"), step.get(LATE, {})
        for name in (*late, *step["tasks"]):
            task = stream.tasks.index(name)
            held_out = Rows.concat([stream.held_out_rows(part, task) for part in stream.held_out])
            rows, trained = Rows.concat([stream.train_rows(task), held_out]), schedule.rows(task)
            scored = predictor.scores(rows), rows.y, rows.group, 0 * rows.task
            tally = self._objective.tally(scored, stream.schema.n_groups, 1)[0]
            taught = late.get(name, int(trained.has_label.sum()))
            found[name] = {
                "tally": tally.tolist(),
                "labels": taught and taught + int(held_out.has_label.sum()),
                "sketch": sketch_of(rows),
                "trained": digest_of(trained),
                "held_out": len(held_out),
            }
        return found

    def probe(self, strategy: Strategy, seed: int) -> dict[str, float]:
        """Fit probes on validation rows, topped up with training rows; score them on test rows."""
        predictor = self._predictor(strategy)
        fit = _sample(self._stream.held_out["validation"], PROBE_FIT_ROWS)
        if len(fit) < PROBE_FIT_ROWS:
            extra = _sample(self._stream.all_rows("train"), PROBE_FIT_ROWS - len(fit))
            fit = Rows.concat([fit, extra])
        encoded = []
        for rows in (fit, _sample(self._test, PROBE_TEST_ROWS)):
            representation = predictor.representation(rows)
            if representation is None:
                return dict.fromkeys(PROBE_METRICS, np.nan)
            encoded.append(replace(rows, x=representation))
        return probe_aucs(encoded[0], encoded[1], seed)

    def predictions(self, strategy: Strategy) -> pd.DataFrame:
        """The content of ``predictions.parquet``, in the source's order."""
        return self._frame(_ALL, self._scored(self._predictor(strategy), "test")[0])

    def predictions_made(self, counted: Mapping[int, Mapping[str, Any]]) -> pd.DataFrame:
        """As `predictions`, from what the steps hold for each task that counts, in their order."""
        places, scores = [self._place("test", task) for task in counted], []
        for own in counted.values():
            values = torch.tensor(np.frombuffer(b64decode(own["scores"]), "<f4"))
            scores.append(values.view(-1, *self._objective.score_shape))
        if not self._objective.criterion.by_steps:  # The tasks' rows follow each other.
            return self._frame(slice(places[0].start, None), torch.cat(scores))
        frames = map(self._frame, places, scores)
        return pd.concat(frame.assign(step=step) for step, frame in enumerate(frames))

    def _frame(self, place: slice, scores: Tensor) -> pd.DataFrame:
        stream, rows = self._stream, self._test[place]
        frame = stream.test_origin.iloc[place].assign(
            task=pd.array(stream.tasks, "str").take(rows.task.numpy()),
            group=pd.array(stream.schema.groups, "str").take(rows.group.numpy()),
            label=pd.array(
                rows.y.numpy(), dtype="Int64" if self._objective.has_classes else "Float32"
            ),
        )
        scored = self._objective.score_columns(scores), self._objective.decide(scores).numpy()
        return stream.recipe.with_predictions(frame, *scored).sort_index()


def _as_one_task(scored: Columns) -> Columns:
    return *scored[:3], torch.zeros_like(scored[3])


def made_up_rows(trained: Trainee) -> Rows:
    """Of every task, and the same each time."""
    schema, generator = trained.schema, torch.Generator().manual_seed(0)
    task = torch.tensor(trained.learned).repeat(-(-_TRIAL_ROWS // len(trained.learned)))
    draw = torch.rand if schema.image_shape else torch.randn
    x = draw(len(task), schema.n_features, generator=generator)
    group = torch.randint(schema.n_groups, task.shape, generator=generator)
    return Rows(x, torch.full(task.shape, torch.nan), group, task)


def trial_scores(trained: Trainee) -> list[float]:
    """Some of those of made-up rows, by which to tell later that it still predicts as it did."""
    try:
        return list(trained.predict(made_up_rows(trained))[0].flatten()[:_TRIAL_ROWS].tolist())
    except Exception:  # A plug-in may rightly fail on rows that no data has.
        return []


def _sample(rows: Rows, most: int) -> Rows:
    return rows[torch.randperm(len(rows))[:most]]


def probe_aucs(fit: Rows, held_out: Rows, seed: int) -> dict[str, float]:
    """Fit two fresh probes to recover ``group`` from ``x``, and score them on held-out rows.

    The AUC is taken within each task, so a probe earns nothing by recognising the task.
    """
    if len(fit.group.unique()) < 2 or not len(held_out):
        return dict.fromkeys(PROBE_METRICS, np.nan)
    scaler = StandardScaler().fit(fit.x.numpy())
    x_fit, x_held_out = scaler.transform(fit.x.numpy()), scaler.transform(held_out.x.numpy())
    probes = (
        LogisticRegression(C=0.1, max_iter=100),
        MLPClassifier((32,), alpha=0.1, max_iter=15, learning_rate_init=3e-3, random_state=seed),
    )
    aucs = []
    for probe in probes:
        # The budget of iterations is part of the probe's definition.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            probe.fit(x_fit, fit.group.numpy())
        probabilities = torch.from_numpy(probe.predict_proba(x_held_out))
        aucs.append(_within_task_auc(probabilities, probe.classes_.tolist(), held_out))
    return dict(zip(PROBE_METRICS, [float(np.fmax.reduce(aucs)), *aucs], strict=True))


def _within_task_auc(probabilities: Tensor, groups: list[int], rows: Rows) -> float:
    """Each group against the rest, averaged over groups and then over tasks."""
    sizes = rows.task.bincount().numpy()
    by_group = []
    for column, group in enumerate(groups):
        auc = TaskAUC(len(sizes), sync_on_compute=False)
        auc.update(probabilities[:, column], rows.group == group, rows.task)
        by_group.append(auc.compute().numpy().reshape(-1))
    return mean_over_tasks(mean_over_seeds(by_group), sizes)
