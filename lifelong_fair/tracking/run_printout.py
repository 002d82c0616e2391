"""A finished run, for the terminal."""

from collections.abc import Iterator
from typing import Any

from rich import box
from rich.table import Table

from lifelong_fair.errors import listed
from lifelong_fair.objectives.figures import NEAR_CONSTANT
from lifelong_fair.store.group_table import FOUR_FIFTHS
from lifelong_fair.store.result import GROUPS_FILE, Result
from lifelong_fair.tracking.terminal import plain_console

_COLUMNS = {
    "binary": {
        "accuracy": "acc.",
        "balanced_accuracy": "bal.\nacc.",
        "auc": "auc",
        "positive_rate": "pos.\nrate",
        "dp_gap": "dp\ngap",
        "dp_ratio": "dp\nratio",
        "eo_gap": "eo\ngap",
    },
    "numeric": {
        "mae": "mae",
        "rmse": "rmse",
        "mean_gap": "mean\ngap",
        "ks_gap": "ks\ngap",
        "output_gap": "output\ngap",
    },
}
_HEADLINES = {
    "binary": ("fair_accuracy", "dp_gap_corrected", "dp_gap_worst_task", "probe_auc"),
    "numeric": ("mae", "mean_gap_corrected", "mean_gap_worst_task", "probe_auc"),
}


def print_result(result: Result) -> None:
    console, record = plain_console(), result.record
    console.print(
        f"\n{record['strategy']} on {record['benchmark']}, seed {record['seed']}", style="bold"
    )
    console.print(_task_table(record))
    if not record["needs"]["offline"]:
        console.print(f"Order: {' > '.join(result.order)}")
    for at, name in enumerate(_HEADLINES[record["target"]]):
        console.print(f"{name:<21}{_figure(record['metrics'][name])}", style="" if at else "bold")
    console.print(f"{'train_seconds':<21}{record['train_seconds']:.1f}\n")
    for remark in _remarks(result):
        console.print(remark, style="yellow" if remark.startswith("Warning") else "")


def _task_table(record: dict[str, Any]) -> Table:
    columns = _COLUMNS[record["target"]]
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False)
    table.add_column("task", overflow="fold")
    for heading in ("test\nrows", *columns.values()):
        table.add_column(heading, justify="right", no_wrap=True)
    sizes = {task: sum(record["test_rows"][task].values()) for task in _tasks_with_data(record)}
    for task, size in sizes.items():
        table.add_row(task, f"{size:,}", *(_figure(record["per_task"][task][n]) for n in columns))
    accepted = sum(
        size * (record["per_task"][t].get("positive_rate") or 0) for t, size in sizes.items()
    )
    means = record["metrics"] | {"positive_rate": accepted / sum(sizes.values())}
    figures = (_figure(means[name]) for name in columns)
    table.add_row("weighted mean", f"{sum(sizes.values()):,}", *figures, style="bold")
    return table


def _tasks_with_data(record: dict[str, Any]) -> list[str]:
    earlier = record["continues"]["tasks"] if record["continues"] else []
    return [task for task in record["order"] if task not in earlier]


def _remarks(result: Result) -> Iterator[str]:
    record, tasks = result.record, _tasks_with_data(result.record)
    if record["continues"]:
        yield "The figures cover the new data only: the earlier tasks' rows are not kept."
    binary = record["target"] == "binary"
    accuracy, gap = (
        sum(record["per_task"][task][name] is not None for task in tasks)
        for name in (("accuracy", "dp_gap") if binary else ("mae", "mean_gap"))
    )
    yield f"Accuracy was measured on {accuracy} of {len(tasks)} tasks, and the gap on {gap}."
    if record["needs"]["offline"]:
        yield "This strategy saw all tasks and labels at once: it is an upper bound."
    if record["sees_group"]:
        yield "This run sees each row's group when it predicts."
    if binary and record["gap_is_noisy"]:
        yield "The groups are too small to resolve a gap within the budget: the score is noisy."
    if constant := record["near_constant_tasks"]:
        how = f"near-constant (over {1 - NEAR_CONSTANT:.0%} alike)" if binary else "constant"
        yield (
            f"Warning: predictions are {how} on {len(constant)} task(s), where a small gap means "
            f"little: {listed(constant, 8)}."
        )
    if binary and len(flagged := result.groups.query("flagged.fillna(False)")):
        cases = (f"{row.group} in {row.task} ({row.ratio:.2f})" for row in flagged.itertuples())
        yield (
            f"Warning: the positive rate is under {FOUR_FIFTHS} of the task's highest for "
            f"{listed(cases, 4)}. {GROUPS_FILE} has the intervals."
        )
    if result.folder:
        yield f"Saved in {result.folder}"


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
