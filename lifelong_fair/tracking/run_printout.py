"""A finished run, for the terminal."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from rich.table import Table

from lifelong_fair.data.stated_outcome import is_stated
from lifelong_fair.errors import listed
from lifelong_fair.metrics.classes import FOUR_FIFTHS, Classes
from lifelong_fair.metrics.figures import CHANCE, given, task_rates, task_rows
from lifelong_fair.metrics.kinds import objective_of
from lifelong_fair.store.lineage import LATE, NOT_ALONE, unchecked_tasks
from lifelong_fair.store.matrices import SHORT_STREAM
from lifelong_fair.store.result import GROUPS_FILE, RESULT_FILE, Result
from lifelong_fair.tracking.terminal import plain_console, plain_table

_AT_EACH_END = 10


def print_result(result: Result) -> None:
    console, record = plain_console(), result.record
    console.print(
        f"\n{record['strategy']} on {record['benchmark']}, seed {record['seed']}", style="bold"
    )
    is_final = record["config"]["all_rows"]
    if not is_final:
        console.print(_task_table(record))
    if not record["needs"]["offline"]:
        console.print(f"Order: {' > '.join(task or '...' for task in _ends(result.order))}")
    headlines = () if is_final else (*objective_of(record).headlines, "probe_auc")
    for at, name in enumerate(headlines):
        console.print(f"{name:<21}{_figure(record['metrics'][name])}", style="" if at else "bold")
    if CHANCE in record["metrics"] and not is_final:
        console.print(f"{CHANCE:<21}{_figure(record['metrics'][CHANCE])}")
    if (held := record["state_bytes"]) is not None:
        limit = record["config"]["memory"]
        console.print(f"{'state_bytes':<21}{held:,}" + (f" of {limit:,}" if limit else ""))
    console.print(f"{'train_seconds':<21}{record['train_seconds']:.1f}\n")
    for remark in _remarks(result):
        console.print(remark, style="yellow" if remark.startswith("Warning") else "")


def _task_table(record: dict[str, Any]) -> Table:
    objective = objective_of(record)
    by_steps = objective.criterion.by_steps
    columns, table = objective.columns, plain_table({"up to task" if by_steps else "task": True})
    for heading in ("test rows", *columns.values()):
        table.add_column(re.sub("[ _]", "\n", heading), justify="right", no_wrap=True)
    sizes = {task: sum(record["test_rows"][task].values()) for task in _tasks_with_data(record)}
    for task in _ends(list(sizes)):
        if task is None:
            table.add_row("...")
        else:
            figures = (_figure(record["per_task"][task][name]) for name in columns)
            table.add_row(task, f"{sizes[task]:,}", *figures)
    rates = [record["per_task"][task].get("positive_rate") or 0 for task in sizes]
    weights = [min(size, 1) if by_steps else size for size in sizes.values()]
    means = record["metrics"] | {"positive_rate": np.average(rates, weights=weights)}
    last = ("mean over steps", "") if by_steps else ("weighted mean", f"{sum(weights):,}")
    table.add_row(*last, *(_figure(means[name]) for name in columns), style="bold")
    return table


def _ends(tasks: list[str]) -> Sequence[str | None]:
    """None stands for the middle of a long stream."""
    return (
        [*tasks[:_AT_EACH_END], None, *tasks[-_AT_EACH_END:]]
        if len(tasks) > SHORT_STREAM
        else tasks
    )


def _tasks_with_data(record: dict[str, Any]) -> list[str]:
    unchecked = unchecked_tasks(record)
    tasks = [task for task in record["order"] if task not in unchecked]
    return tasks[record["config"]["scored"] == "live" :]


def _coverage(result: Result) -> Iterator[str]:
    """Which tasks its figures are about."""
    record, tasks = result.record, _tasks_with_data(result.record)
    audit = f"`lifelong-fair audit {shlex.quote(str(result.folder))} --data FILES --out DIR`"
    if record["config"]["all_rows"]:
        yield f"Every row was trained on, so no task was checked. Measure it with {audit}."
        return
    if unchecked := unchecked_tasks(record):
        yield (
            f"The figures cover the new data only. Not checked, though their predictions may have "
            f"changed: {listed(unchecked, 8)}. Measure them with {audit}."
        )
    objective = objective_of(record)
    names = next(iter(objective.columns)), objective.headlines[1].removesuffix("_corrected")
    accuracy, gap = (sum(record["per_task"][t][name] is not None for t in tasks) for name in names)
    total = len(record["tasks"])
    if record["config"]["scored"] == "live":
        total -= 1
        yield "Each task is scored by the model of its own step. The first is left out."
    if late := [count for step in record["steps"] for count in step.get(LATE, {}).values()]:
        yield f"{sum(late):,} labels came late, for {len(late)} task(s)."
    yield f"Accuracy was measured on {accuracy} of {total} tasks, and the gap on {gap}."
    if len(tasks) > SHORT_STREAM:
        where = RESULT_FILE if result.folder else "a run with --out"
        yield f"The table shows the ends of the stream, and {where} has every task."


def _values(record: dict[str, Any]) -> list[str]:
    return list(record.get("label_values", "01"))


def _is_stated(record: dict[str, Any]) -> bool:
    benchmark = record["config"]["benchmark"]
    roles = benchmark | {"favourable": record["favourable"]}
    return is_stated(benchmark["name"], roles, _values(record))


def _low_ratios(record: dict[str, Any]) -> Iterator[str]:
    """Of either class, unless it is known which one people want."""
    if (favourable := objective_of(record).favourable) is None:
        return
    counts = np.array(record["counts"]["test"])
    for outcome in [favourable] if _is_stated(record) else [1, 0]:
        ratios = Classes.rates_of(counts, given(counts, outcome))["ratio"]
        if cases := [
            f"{record['groups'][group]} in {record['tasks'][task]} ({ratios[task, group]:.2f})"
            for task, group in np.argwhere(ratios < FOUR_FIFTHS)
        ]:
            more = f" {GROUPS_FILE} has the intervals." * (outcome == favourable)
            yield (
                f"Warning: the rate of {_values(record)[outcome]!r} is under {FOUR_FIFTHS} of the "
                f"task's highest for {listed(cases, 4)}.{more}"
            )


def _outcome(record: dict[str, Any]) -> Iterator[str]:
    objective = objective_of(record)
    if (favourable := objective.favourable) is None:
        return
    values = _values(record)
    if _is_stated(record):
        yield f"The favourable outcome is {values[favourable]!r}."
    else:
        yield (
            f"No --favourable outcome was named. The rates and ratios in {GROUPS_FILE} are "
            f"of {values[favourable]!r}."
        )
    counts = np.array(record["counts"]["test"])
    if objective.approval_rate is not None and counts.any():
        rates, rows = task_rates(counts, favourable), task_rows(counts)
        overall, rates = task_rates(counts.sum(axis=0), favourable), rates[rows > 0]
        yield (
            f"It goes to {overall:.3f} of the test rows, for an approval rate "
            f"of {objective.approval_rate:g}; by task, from {rates.min():.3f} to {rates.max():.3f}."
        )


def _remarks(result: Result) -> Iterator[str]:
    record, objective = result.record, objective_of(result.record)
    yield from _coverage(result)
    yield from _outcome(record)
    if record["needs"]["offline"]:
        tasks = "all tasks so far" if objective.criterion.by_steps else "all tasks"
        yield f"This strategy saw {tasks} and labels at once: it is an upper bound."
    if why := NOT_ALONE.get(record["row_scoring"]):
        yield f"Warning: a board gives this strategy no rank, since {why}."
    if record["sees_group"]:
        yield "This run sees each row's group when it predicts."
    if objective.criterion.needs_labels and not record["needs"]["objective"]:
        yield f"It is scored by {objective.criterion.name}, which the strategy did not train for."
    if record.get("gap_is_noisy"):
        yield "The groups are too small to resolve a gap within the budget: the score is noisy."
    if constant := record["near_constant_tasks"]:
        yield (
            f"Warning: predictions are {objective.constant} on {len(constant)} task(s), where a "
            f"small gap means little: {listed(constant, 8)}."
        )
    yield from _low_ratios(record)
    if result.folder:
        yield f"Saved in {result.folder}"


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
