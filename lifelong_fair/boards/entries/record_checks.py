"""What an entry's records must show before any of its code is run. Each check gives its faults."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lifelong_fair.boards.entries.file import PackedEntry
from lifelong_fair.boards.grid.plan import plan
from lifelong_fair.boards.grid.suite import GridConfig, grid_config
from lifelong_fair.checks.contract import Outcome
from lifelong_fair.config import SCENARIO, Settings
from lifelong_fair.data.benchmark import Loaded
from lifelong_fair.data.scenario import resolved_settings
from lifelong_fair.data.split import split_tasks
from lifelong_fair.data.stream import arrival_of
from lifelong_fair.errors import listed
from lifelong_fair.json_values import digest
from lifelong_fair.metrics.figures import Counts, mean_over_tasks, share
from lifelong_fair.metrics.kinds import objective_of
from lifelong_fair.metrics.objective import Objective
from lifelong_fair.readers.doubts import merged
from lifelong_fair.readers.task_table import TaskTable
from lifelong_fair.registry import is_built_in
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.compact import expanded
from lifelong_fair.store.derivation import transfer_per_task
from lifelong_fair.store.grid_cells import INAPPLICABLE, Cell
from lifelong_fair.store.matrices import dense, is_whole
from lifelong_fair.store.possible import ALONG_THE_STREAM, MATRICES

Case = tuple[str, str, int]
_MOST_FAULTS = 5
_OF_A_RUN = (
    *("labelled", "lookahead", "order", "sensitive_input", "approval_rate", "all_rows"),
    *SCENARIO,
)
# An archive keeps three digits of a matrix, and forgetting is a difference of two.
_ROUNDING = 0.0011


def case_of(cell: Cell) -> Case:
    return cell.benchmark, str(cell.protocol.get("labelled")), cell.seed


def outcome_of(check: str, faults: Iterable[str]) -> Outcome:
    if not (found := list(dict.fromkeys(faults))):
        return Outcome(check, "passed")
    more = [f"There are {len(found) - _MOST_FAULTS} more."] * (len(found) > _MOST_FAULTS)
    return Outcome(check, "failed", "\n".join([*found[:_MOST_FAULTS], *more]))


@dataclass(frozen=True)
class Demands:
    """What a suite asks of any strategy: a cell and a run's settings, for each case.

    `data` is by fingerprint.
    """

    config: GridConfig
    cells: dict[Case, Cell]
    settings: dict[Case, Settings]
    data: dict[str, Loaded]

    @classmethod
    def of(cls, suite: str | Path, part: str | None, out: Path) -> "Demands":
        config = grid_config(suite, {"out": out, "part": part, "strategies": ["constant"]})
        planned = plan(config)
        jobs = {job.folder: job for job in planned.jobs}
        settings = {case_of(cell): jobs[cell.folders[0]].config.settings for cell in planned.cells}
        return cls(config, {case_of(cell): cell for cell in planned.cells}, settings, planned.data)

    def outcomes(self, entry: PackedEntry) -> list[Outcome]:
        archive = entry.archive
        return [
            outcome_of("the suite's protocol", [*_naming(entry), *self._protocol(archive)]),
            outcome_of("the suite's data and splits", self._data(archive)),
            outcome_of("figures that fit their counts", _figures(archive)),
            outcome_of("the suite's seeds, and every run of each", self._seeds(archive)),
        ]

    def _known(self, archive: Archive) -> Iterator[tuple[Cell, Cell, list[dict[str, Any]]]]:
        """Each cell that the suite has, with the suite's own and the records of its runs."""
        for cell in archive.cells:
            if due := self.cells.get(case_of(cell)):
                yield cell, due, archive.records_of(cell)

    def _settings_of(self, cell: Cell, due: Cell) -> Settings:
        data = self.data[due.data_fingerprint]
        return resolved_settings(self.settings[case_of(cell)], data, cell.needs["offline"])

    def _protocol(self, archive: Archive) -> Iterator[str]:
        if len({digest([cell.strategy, cell.version, cell.needs]) for cell in archive.cells}) > 1:
            yield "It holds several strategies, or several versions of one."
        goal, most = self.config.suite.goal, self.config.suite.settings
        probed = defaultdict(set)
        for cell, due, records in self._known(archive):
            yield from _differences(cell.protocol, dict.fromkeys(cell.protocol) | due.protocol)
            yield from _differences({"precision": cell.precision}, {"precision": due.precision})
            if len(cell.candidates) > most:
                yield f"It has {len(cell.candidates)} settings, and the suite allows {most}."
            if cell.goal not in (None, goal):
                yield f"It was trained for {cell.goal}, and the suite has {goal}."
            resolved = self._settings_of(cell, due)
            settings = {name: getattr(resolved, name) for name in _OF_A_RUN}
            for record in records:
                yield from _differences(record["config"], settings)
                probed[case_of(cell)[:2]].add(record["config"]["probes"])
            yield from cell.contradictions(records)
            for one in (one for one in cell.candidates if one["run"] in archive.records):
                options = archive.records[one["run"]]["config"]["strategy"]
                if not (cell.options | one["setting"]).items() <= options.items():
                    yield f"A run on {cell.benchmark} has other options than it is listed with."
        for benchmark, _ in (board for board, kinds in probed.items() if len(kinds) > 1):
            yield f"On {benchmark}, only some of its runs have probes."

    def _data(self, archive: Archive) -> Iterator[str]:
        for cell, due, records in self._known(archive):
            if (cell.data_fingerprint, cell.target) != (due.data_fingerprint, due.target):
                yield f"Its {cell.benchmark} is not the suite's data."
                continue
            table = self.data[due.data_fingerprint].table
            names = {"tasks": table.tasks, "groups": table.groups, "classes": table.recipe.classes}
            names["label_values"] = tuple(table.recipe.label_values) * (due.favourable is not None)
            due_rows = _rows_by_label(table, self._settings_of(cell, due)) if records else {}
            doubts = list(merged(doubt.stored for doubt in table.doubts))
            for record in records:
                for key in (k for k, own in names.items() if record.get(k, []) != list(own)):
                    yield f"Its {key} on {cell.benchmark} are not the suite's."
                if {cell.favourable, record["favourable"]} != {due.favourable}:
                    yield f"Its favourable outcome on {cell.benchmark} is not the suite's."
                # A record may lack those that needed no vouching: a board has them from others.
                found = record.get("doubts", [])
                if found != doubts and (found or any(one["vouched"] for one in doubts)):
                    yield f"Its doubts about {cell.benchmark} are not those of the suite's data."
                for part, rows in due_rows.items():
                    if not np.array_equal(np.sum(record["counts"][part], axis=-1), rows):
                        where = f"{cell.benchmark} are not of seed {cell.seed}'s {part} rows"
                        yield f"Its counts on {where}."

    def _seeds(self, archive: Archive) -> Iterator[str]:
        held = Counter(map(case_of, archive.cells))
        wrong = {
            "lacks": self.cells.keys() - held.keys(),
            "has, beyond the suite,": held.keys() - self.cells.keys(),
            "repeats": {case for case, count in held.items() if count > 1},
        }
        for what, cases in wrong.items():
            seeds = defaultdict(set)
            for benchmark, _, seed in sorted(cases):
                seeds[benchmark].add(seed)
            for benchmark, own in seeds.items():
                yield f"On {benchmark} it {what} seed {listed(sorted(own), 10)}."
        unserved = unserved_benchmarks(archive)
        for cell in (cell for cell in archive.cells if cell.benchmark not in unserved):
            if any(one["run"] not in archive.records for one in cell.candidates):
                yield f"A run on {cell.benchmark}, seed {cell.seed}, did not finish."
        if not archive.records:
            yield "It holds no finished run."


def unserved_benchmarks(archive: Archive) -> set[str]:
    """Those on which it says that every run was refused, for the strategy's own needs."""
    refused = {name for name, one in archive.failures.items() if one.status == INAPPLICABLE}
    runs = [(cell.benchmark, one["run"]) for cell in archive.cells for one in cell.candidates]
    served = {title for title, name in runs if name not in refused or name in archive.records}
    return {title for title, _ in runs} - served


def _naming(entry: PackedEntry) -> Iterator[str]:
    title = entry.strategy.get("title")
    if any(cell.strategy != title for cell in entry.archive.cells):
        yield f"Its records are not all titled {title!r}."
    if is_built_in(str(title)) and entry.strategy != {"name": title, "title": title}:
        yield f"Its title is that of the built-in {title}."


def _differences(found: dict[str, Any], due: dict[str, Any]) -> Iterator[str]:
    for key, value in due.items():
        if found.get(key) != value:
            ours, theirs = ("the default" if v is None else v for v in (found.get(key), value))
            yield f"Its {key} is {ours}, and the suite's is {theirs}."


def _figures(archive: Archive) -> Iterator[str]:
    for cell in archive.cells:
        for record in expanded(archive.records_of(cell)):
            for name in inconsistencies(record):
                yield f"On {cell.benchmark}, its {name} does not fit the rest of its record."


def _rows_by_label(table: TaskTable, settings: Settings) -> dict[str, Counts]:
    """What a run's counts add up to, whatever it predicted. Test rows keep every label."""
    splits, hidden, found = split_tasks(table, settings.seed), len(table.recipe.classes) or 2, {}
    is_labelled = settings.labelled == "all" or settings.label_delay
    order = list(arrival_of(table, settings))
    for part in ("test", "validation"):
        rows = np.concatenate([getattr(split, part) for split in splits])
        task, label = table.task.codes[rows], np.nan_to_num(table.label[rows], nan=hidden)
        if part == "validation" and not is_labelled:
            label[task > 0] = hidden
        found[part] = np.zeros((len(table.tasks), len(table.groups), hidden + 1), dtype=np.int64)
        np.add.at(found[part], (task, table.group.codes[rows], label.astype(int)), 1)
        if settings.scored == "seen":
            found[part][order] = found[part][order].cumsum(axis=0)
        if settings.scored == "live" and (is_labelled or part == "test"):
            found[part][0] = 0
    return found


def inconsistencies(record: Mapping[str, Any]) -> Iterator[str]:
    """`record` was built up from a compact one, so what counts can give is derived from them."""
    tasks, steps, metrics = record["tasks"], record["steps"], record["metrics"]
    counts, objective = np.array(record["counts"]["test"]), objective_of(record)
    if sorted(record["order"]) != sorted(tasks):
        yield "order of tasks"
        return
    if counts.shape[-1] == 2 and not _is_reachable(metrics.get("auc"), counts, objective):
        yield "auc"
    scored, own = record["config"]["scored"], [record["per_task"][task] for task in tasks]
    step_of = {task: at for at, step in enumerate(steps) for task in step["tasks"]}
    learned_at = np.array([step_of[task] for task in tasks])
    # The steps that the counts bear on, and what they say of each.
    told = [(steps[-1], metrics)]
    if scored != "end" and len(steps) > 1:
        told = [(steps[at], one) for at, one in zip(learned_at, own, strict=True)]
        told = told[scored == "live" :]
    for name in ALONG_THE_STREAM:
        if any(_differ(step["metrics"][name], figures[name]) for step, figures in told):
            yield f"{name} along the stream"
    if not record["matrices"]:
        return
    matrices = {name: record["matrices"][name] for name in MATRICES}
    for name, rows in matrices.items() if scored == "end" else ():
        matrix = dense([row if is_whole(row) else {} for row in rows], len(tasks))
        means = [mean_over_tasks(row, objective.weights(counts, name)) for row in matrix]
        final = [one[name] for one in own]
        if _differ(matrix[-1], final) or _differ(means, [s["metrics"][name] for s in steps]):
            yield f"matrix of {name}"
    for name, values in transfer_per_task(matrices, learned_at).items():
        if _differ(mean_over_tasks(values, objective.weights(counts, name)), metrics.get(name)):
            yield name


def _is_reachable(auc: float | None, counts: Counts, objective: Objective) -> bool:
    """A ROC curve passes through the point that the counts give, and never falls."""
    confusion = counts[:, :, :2].sum(axis=1)
    recalls = share(confusion.diagonal(axis1=1, axis2=2), confusion.sum(axis=2))
    ends = recalls.prod(axis=1), 1 - (1 - recalls).prod(axis=1)
    least, most = (mean_over_tasks(end, objective.weights(counts, "auc")) for end in ends)
    return bool(np.isnan(least)) if auc is None else least - _ROUNDING <= auc <= most + _ROUNDING


def _differ(one: Any, other: Any) -> bool:
    a, b = (np.array(values, dtype=float) for values in (one, other))
    return not np.allclose(a, b, rtol=0, atol=_ROUNDING, equal_nan=True)
