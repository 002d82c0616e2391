"""What an audit says in words: what is flagged, what has changed, and what is not known."""

from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np
import pandas as pd

from lifelong_fair.deploy.audit.measuring import LABELLED, LEARNED, NEW, THEN, Measured
from lifelong_fair.errors import listed
from lifelong_fair.metrics import figures
from lifelong_fair.metrics.classes import FOUR_FIFTHS, Classes
from lifelong_fair.metrics.intervals import least_difference

FLAGGED, CHANGED, UNKNOWN = (
    "What is flagged",
    "What has changed since each task was learned",
    "What could not be measured",
)
FEW_ROWS = 30
# By how much more often the approved may have a label before the rest are called hidden.
_SELECTIVE = 0.2


def outcome_of(measured: Measured) -> str:
    recipe, favourable = measured.recipe, measured.objective.favourable
    label = recipe.roles["label"]
    if favourable is None:
        return f"The model predicts “{label}”. No outcome is named as the one that people want."
    outcome = f"A row is approved when the model predicts “{recipe.label_values[favourable]}”"
    return f"{outcome} for “{label}”, which is the outcome that people want."


def findings_of(measured: Measured, table: pd.DataFrame) -> dict[str, list[str]]:
    """Sentences by heading."""
    flags = list(_flags(measured, table))
    has_recall_gap = _compares_recalls(measured) and not np.isnan(_gaps(measured)).all()
    if not has_recall_gap and ("flagged" not in table or table["flagged"].isna().all()):
        flags = flags or ["Nothing, since no groups could be compared."]
    else:
        flags = flags or ["Nothing, in what was measured."]
        if table["labelled_rows"].any() and not measured.objective.criterion.needs_labels:
            flags.append("Flags are about who is approved. Errors may still differ between groups.")
    return {
        FLAGGED: flags,
        CHANGED: list(_changes(measured, table)) or ["No task here can be compared with its past."],
        UNKNOWN: list(_unknowns(measured, table)) or ["Nothing."],
    }


def percent(share: float) -> str:
    return f"{100 * share:.1f}%"


def ratio_text(ratio: float) -> str:
    """One that is flagged never reads as four fifths."""
    return f"{min(ratio, FOUR_FIFTHS - 0.01) if ratio < FOUR_FIFTHS else ratio:.2f}"


def _named(tasks: Iterable[str]) -> str:
    return listed(tasks, 12)


def _flags(measured: Measured, table: pd.DataFrame) -> Iterator[str]:
    objective, counts, tasks = measured.objective, measured.tally, measured.tasks
    if _compares_recalls(measured):
        yield from _over_budget(measured)
    if not isinstance(objective, Classes) or objective.favourable is None:
        return
    best = table[table["ratio"] == 1].groupby("task")[["group", "approved_rate", "rows"]].first()
    for row in table[table["flagged"].fillna(False)].sort_values("ratio_high").itertuples():
        other, its_rate, rows = best.loc[row.task]
        other += f", which has only {rows} rows" * bool(rows < FEW_ROWS)
        is_clear = row.ratio_high < FOUR_FIFTHS
        yield (
            f"In {row.task}, {percent(row.approved_rate)} of {row.group} are approved, against "
            f"{percent(its_rate)} of {other}. The ratio of {ratio_text(row.ratio)} is under four "
            f"fifths, {'by more than chance explains' if is_clear else 'which could be chance'}."
        )
    yield from _over_budget(measured)
    rates = figures.task_rates(counts, objective.favourable)
    for at in np.flatnonzero(objective.misses_the_rate(counts)):
        wanted = percent(objective.approval_rate or 0)
        yield f"In {tasks[at]}, {percent(rates[at])} are approved, and the aim is {wanted}."
    if alike := list(compress(tasks, figures.near_constant(counts))):
        yield f"Nearly all get the same decision in {_named(alike)}, so equal rates mean little."


def _compares_recalls(measured: Measured) -> bool:
    objective = measured.objective
    return objective.has_classes and objective.criterion.compares_recalls(measured.tally.shape[-1])


def _gaps(measured: Measured) -> np.ndarray:
    return figures.task_gaps(measured.tally, measured.objective.criterion)


def _over_budget(measured: Measured) -> Iterator[str]:
    criterion, budget = measured.objective.criterion, measured.objective.budget
    parts, gaps = figures.by_set(measured.tally, criterion), _gaps(measured)
    # By set of rows, predicted class and task.
    ends = np.array([least_difference(figures.positives(p), figures.group_rows(p)) for p in parts])
    least = np.fmax.reduce(ends, axis=(0, 1))
    if _compares_recalls(measured):
        of_recalls = ends.diagonal().clip(min=0)
        least = figures.means_over_tasks(of_recalls, np.ones(1, dtype=np.int64))
    for at in np.flatnonzero((least > budget) & ~np.isnan(gaps)):
        yield (
            f"In {measured.tasks[at]}, the {criterion.words} is {100 * gaps[at]:.1f} points. That "
            f"is over the budget of {100 * budget:g}, by more than chance explains."
        )


def _changes(measured: Measured, table: pd.DataFrame) -> Iterator[str]:
    steady, rows = [], table[table["rows" + THEN].notna()]
    figure = next(n for n in ("approved_rate", "mean_prediction", "error_rate") if n in table)
    for task, own in rows.groupby("task", sort=False):
        if not (own[figure].notna() & own[figure + THEN].notna()).any():
            continue
        moves = [move for row in own.to_dict("records") for move in _moves(row, figure)]
        now, before = own["rows"].sum(), own["rows" + THEN].sum()
        if not (own["rows"] == own["rows" + THEN]).all():
            moves.append(
                f"the groups' sizes differ from when it was learned ({now:,} rows in all, against "
                f"{before:,}), so a difference may lie in the rows"
            )
        if moves:
            yield f"In {task}, {'; '.join(moves)}."
        else:
            steady.append(task)
    if steady:
        points = 100 * Classes.rate_tolerance
        what = {
            "approved_rate": f"no flag has changed, nor a rate by {points:g} points",
            "error_rate": f"no error rate has moved by {points:g} points",
            "mean_prediction": "no mean prediction has left its interval",
        }
        yield f"In {_named(steady)}, {what[figure]}."


def _moves(row: dict[str, float], figure: str) -> Iterator[str]:
    group, now, before = row["group"], row[figure], row[figure + THEN]
    if figure == "mean_prediction":
        if before < row["mean_low"] or before > row["mean_high"]:
            yield f"the mean prediction for {group} went from {before:.4g} to {now:.4g}"
        return
    words = {"approved_rate": "the share approved", "error_rate": "the error rate"}
    for name in (name for name in words if name in row):
        now, before = row[name], row[name + THEN]
        if abs(now - before) >= Classes.rate_tolerance:
            yield f"{words[name]} of {group} went from {percent(before)} to {percent(now)}"
    flags = row.get("flagged"), row.get("flagged" + THEN)
    if all(map(pd.notna, flags)) and flags[0] != flags[1]:
        yield f"{group} is {'newly' if flags[0] else 'no longer'} flagged"


def _unknowns(measured: Measured, table: pd.DataFrame) -> Iterator[str]:
    if measured.absent:
        yield f"Not checked, since the files lack them: {_named(measured.absent)}."
    if measured.blank:
        counted = (f"{what} ({rows:,} rows)" for what, rows in measured.blank.items())
        yield f"Rows were left out where this is blank: {_named(counted)}."
    for kind, unscored in measured.unscored.items():
        if unscored:
            way_out = " Learn them first, with lifelong-fair learn." * (kind == "task")
            yield (
                f"Not checked, since the model needs each row's {kind} and has not learned these: "
                f"{_named(f'{name} ({rows:,} rows)' for name, rows in unscored.items())}.{way_out}"
            )
    if measured.objective.favourable is None:
        way_out = " Name one with --favourable." * measured.objective.has_classes
        lacking = "no ratios" if _compares_recalls(measured) else "no ratios and no flags"
        yield f"There are {lacking} without an outcome that people want.{way_out}"
    sums = table.groupby("task")[["rows", "labelled_rows"]].sum().reindex(measured.tasks)
    rows, labelled = sums.fillna(0).to_numpy().T
    standing, groups = np.array(measured.standing), (measured.rows >= figures.MIN_GROUP_ROWS)
    criterion, tally = measured.objective.criterion, measured.tally
    has_past = measured.objective.group_rows(measured.then).any(axis=1)
    cases = {
        "There are no labels in {}, so errors there are not known.": labelled == 0,
        "Errors in {} are of the rows that have a label, and may not hold for the rest.": (
            (labelled > 0) & (labelled < rows)
        ),
        "In {}, whether a row has a label goes with its decision, as when only the approved have "
        "an outcome. Errors there are misleading.": _is_selective(measured),
        "The model was trained on labels of {}, so errors there are lower than new rows' would "
        "be.": (standing == LABELLED) & (labelled > 0),
        "The model may have been trained on labels of {}, which would flatter its errors there.": (
            (standing == LEARNED) & (labelled > 0)
        ),
        f"The model's own {criterion.words} needs labels in two groups, so its budget could not be "
        "checked in {}.": criterion.needs_labels and np.isnan(figures.task_gaps(tally, criterion)),
        "There are no two groups to compare in {}.": groups.sum(axis=1) < 2,
        "The model has not learned {}, so there is no past to compare with.": standing == NEW,
        "An earlier release learned {}, and kept no figures to compare with.": (
            (standing != NEW) & ~has_past
        ),
    }
    for sentence, holds in cases.items():
        if tasks := list(compress(measured.tasks, holds & (rows > 0))):
            yield sentence.format(_named(tasks))
    is_few = (measured.rows < FEW_ROWS) & (rows > 0)[:, None]
    # A group that is rare everywhere is named only where it appears.
    is_few &= (measured.rows > 0) | ~(is_few & (measured.rows > 0)).any(axis=0)
    if is_few.any():
        few = (
            f"{measured.groups[group]} in {measured.tasks[task]} ({measured.rows[task, group]})"
            for task, group in np.argwhere(is_few)
        )
        yield f"With under {FEW_ROWS} rows, little can be said of {_named(few)}."


def _is_selective(measured: Measured) -> np.ndarray:
    """By task. Decisions may have changed since, so a clear lean is enough."""
    if not measured.objective.has_classes:
        return np.zeros(len(measured.tasks), dtype=bool)
    by_decision = measured.tally.sum(axis=1)
    rows = by_decision.sum(axis=1)
    return least_difference(rows - by_decision[:, -1], rows) > _SELECTIVE
