"""Runs an entry's own code on a sample of its runs."""

import random
import secrets
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, count
from operator import not_
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import numpy as np

from lifelong_fair.boards.entries.agreement import Repeat, disagreements
from lifelong_fair.boards.entries.exactness import beyond_rounding, differences
from lifelong_fair.boards.entries.file import PackedEntry
from lifelong_fair.boards.entries.options import Verification
from lifelong_fair.boards.entries.record_checks import Demands, case_of, outcome_of
from lifelong_fair.boards.entries.source import has_other_source, source_of
from lifelong_fair.boards.grid.local import Job
from lifelong_fair.boards.grid.plan import Plan, plan, search_of
from lifelong_fair.boards.grid.running import carry_out
from lifelong_fair.checks.contract import Outcome
from lifelong_fair.errors import LifelongFairError, listed
from lifelong_fair.importing import make_importable
from lifelong_fair.metrics.figures import PROBE_METRICS
from lifelong_fair.metrics.kinds import objective_for
from lifelong_fair.metrics.objective import Objective
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.compact import compacted
from lifelong_fair.store.grid_cells import FINISHED, INAPPLICABLE, SMALL_DATA, Cell, status_of
from lifelong_fair.store.lineage import NOT_ALONE
from lifelong_fair.store.possible import BEYOND_COUNTS, MATRICES
from lifelong_fair.store.result import read_record

SOURCE_CHECK, RERUN_CHECK = "its source is the code that was run", "a re-run of a sample agrees"
_NUMERIC_LIBRARIES = ("torch", "numpy", "scikit-learn")
# What a strategy keeps may depend on its random draws, though seldom by this factor.
_MOST_GROWTH = 1.5


class Pick(NamedTuple):
    cell: Cell
    setting: int

    @property
    def name(self) -> str:
        return str(self.cell.candidates[self.setting]["run"])

    def __str__(self) -> str:
        return f"{self.cell.benchmark}, seed {self.cell.seed}, setting {self.setting + 1}"


def rerun(entry: PackedEntry, demands: Demands, asked: Verification, source: Path) -> list[Outcome]:
    """`source` is the folder that holds the entry's files."""
    make_importable(source)
    strategy, config = dict(entry.strategy), demands.config
    if ".py:" in str(strategy.get("name")):
        strategy["name"] = str(source / Path(strategy["name"]).name)
    # A new folder each time: a run that is found finished would not be done.
    out = Path(mkdtemp(prefix="reruns-", dir=config.execution.out))
    options: dict[str, Any] = {"workers": asked.workers, "progress": asked.progress}
    execution = replace(config.execution, out=out, keep_models=False, **options)
    suite = replace(config.suite, strategies=(strategy,))
    probes = any(record["config"]["probes"] for record in entry.archive.records.values())
    shared = replace(config.shared, probes=probes)
    try:
        search = search_of(strategy, suite.settings)
        planned = plan(replace(config, suite=suite, shared=shared, execution=execution))
        faults = list(_source_faults(entry, source_of(search), planned))
    except LifelongFairError as error:
        faults = [str(error)]
    if (of_source := outcome_of(SOURCE_CHECK, faults)).failed:
        return [of_source, Outcome(RERUN_CHECK, "skipped")]
    if has_other_source(entry.archive, search):
        why = "It has the same declared version, but it was edited."
        of_source = Outcome(SOURCE_CHECK, "warning", why)

    seed = secrets.randbelow(10**6) if asked.seed is None else asked.seed
    cells = {case_of(cell): cell for cell in planned.cells}
    picks = sample_of(entry.archive, asked.sample, seed)
    folders = [cells[case_of(pick.cell)].folders[pick.setting] for pick in picks]
    jobs = {job.folder: job for job in planned.jobs if job.folder in folders}
    carry_out(Plan([], list(jobs.values()), {}), execution)
    done = [(pick, jobs[folder]) for pick, folder in zip(picks, folders, strict=True)]
    return [of_source, _compared(entry.archive, suite.goal, done, seed)]


def _source_faults(entry: PackedEntry, imported: dict[str, str], planned: Plan) -> Iterator[str]:
    if any(entry.source.get(name) != text for name, text in imported.items()):
        yield "Python imported another module of the same name in place of the entry's."
    cells = {case_of(cell): cell for cell in planned.cells}
    for claimed in entry.archive.cells:
        ours = cells[case_of(claimed)]
        for what, (one, other) in {
            "title": (ours.strategy, claimed.strategy),
            "code": (ours.strategy_id, claimed.strategy_id),
            "version": (ours.strategy_version, claimed.strategy_version),
            "options or settings": (_search(ours), _search(claimed)),
            # A later release may add a need.
            "needs": (ours.needs, ours.needs | {"floor": None, "reorders": None} | claimed.needs),
        }.items():
            if one != other:
                yield f"Its records and its source differ in their {what}."


def _search(cell: Cell) -> list[Any]:
    return [*cell.version[1:], cell.unsearched, [one.get(SMALL_DATA) for one in cell.candidates]]


def sample_of(archive: Archive, size: int, seed: int) -> list[Pick]:
    """At random, from each benchmark in turn.

    Then one more of each setting that those lack, and of each benchmark that it cannot run on.
    """
    picks = [Pick(cell, at) for cell in archive.cells for at in range(len(cell.candidates))]
    random.Random(seed).shuffle(picks)
    refused = {pick.cell.benchmark: pick for pick in picks if pick.name not in archive.records}
    picks = [pick for pick in picks if pick.name in archive.records]
    turns: dict[str, Iterator[int]] = defaultdict(count)
    drawn = sorted(picks, key=lambda pick: next(turns[pick.cell.benchmark]))[:size]
    untried = {p.setting: p for p in picks if all(p.setting != one.setting for one in drawn)}
    return [*drawn, *untried.values(), *refused.values()]


def _compared(
    archive: Archive, goal: dict[str, Any], done: list[tuple[Pick, Job]], seed: int
) -> Outcome:
    repeats, faults, pairs = list[Repeat](), [], []
    for pick, job in done:
        status, message = status_of(job.folder)
        if status != (due := FINISHED if pick.name in archive.records else INAPPLICABLE):
            faults.append(f"{pick}: the entry has it as {due}, and the re-run {status}. {message}")
        elif status == FINISHED:
            claimed = archive.records[pick.name]
            found = compacted(read_record(job.folder), bool(claimed["matrices"]))
            if not claimed["config"]["probes"]:
                found["metrics"] |= dict.fromkeys(PROBE_METRICS)
            faults += _understatements(pick, claimed, found)
            pairs.append((pick, job, claimed, found))
            repeats += _repeats(pick, found, archive, goal)
    same = sum(not differences(claimed, found) for *_, claimed, found in pairs)
    lines = [f"{same} of {len(pairs)} re-runs gave the very same figures (--seed {seed})."]
    # A GPU or another library may draw other random numbers, and then no run is the same.
    others = {name for *_, claimed, found in pairs for name in _other_tools(claimed, found)}
    # Counts that are the same show that it drew the same ones.
    is_excused = [
        bool(others and not same) and "counts" in differences(claimed, found)
        for *_, claimed, found in pairs
    ]
    if any(is_excused):
        lines.append(f"It ran with another {listed(sorted(others))}, so it need only lie in noise.")
    for pick, job, claimed, found in compress(pairs, map(not_, is_excused)):
        if names := beyond_rounding(claimed, found, job.config):
            faults.append(f"{pick}: rounding does not explain its other {listed(names, 4)}.")
    outcome = outcome_of(RERUN_CHECK, [*disagreements(repeats), *faults])
    if differing := [one for one in repeats if abs(one.excess) > 0]:
        lines.append(f"The largest difference: {max(differing, key=lambda r: abs(r.excess))}")
    status = "warning" if any(is_excused) and not outcome.failed else outcome.status
    return Outcome(RERUN_CHECK, status, "\n".join([outcome.detail, *lines]).strip())


def _understatements(pick: Pick, claimed: dict[str, Any], found: dict[str, Any]) -> Iterator[str]:
    """No other processor or library excuses these."""
    if (why := NOT_ALONE.get(found["row_scoring"])) and claimed["row_scoring"] not in NOT_ALONE:
        yield f"{pick}: the entry does not say that {why}."
    told, held = claimed["state_bytes"], found["state_bytes"]
    if told is not None and held > _MOST_GROWTH * told:
        yield f"{pick}: its state_bytes is {told:,}, and the re-run's {held:,}."


def _other_tools(claimed: dict[str, Any], found: dict[str, Any]) -> Iterator[str]:
    if claimed["config"]["accelerator"] != found["config"]["accelerator"]:
        yield "accelerator"
    for name in _NUMERIC_LIBRARIES:
        if claimed["versions"].get(name) != found["versions"][name]:
            yield f"version of {name}"


def _repeats(
    pick: Pick, found: dict[str, Any], archive: Archive, goal: dict[str, Any]
) -> Iterator[Repeat]:
    objective = pick.cell.judged_by(objective_for(pick.cell.target, **goal))
    board = case_of(pick.cell)[:2]
    others = (Pick(cell, pick.setting) for cell in archive.cells if case_of(cell)[:2] == board)
    by_seed = [archive.records[one.name] for one in others if one.name in archive.records]
    figures = [_figures(one, objective) for one in (archive.records[pick.name], found, *by_seed)]
    for name in figures[0]:
        claimed, again, *of_seeds = (own[name] for own in figures)
        run = pick.cell.benchmark, pick.cell.seed, pick.setting
        yield Repeat(*run, name, claimed, again, of_seeds)


def _figures(record: dict[str, Any], objective: Objective) -> dict[str, float]:
    """Those of a compact record that are held to the noise of its seeds."""
    found = {}
    # Test rows give the scores, and validation rows choose the setting.
    for part in ("test", "validation"):
        summary = objective.summarise(np.array(record["counts"][part]))
        found[f"{part} balanced accuracy"] = summary["balanced_accuracy"]
        found[f"{part} gap"] = summary[objective.criterion.gap]
    stored = {name: record["metrics"].get(name) for name in BEYOND_COUNTS}
    stored |= {f"mean {name} along the stream": record["stream"][name] for name in MATRICES}
    stored["kept_rows"] = record["kept_rows"]
    return found | {name: float(np.array(one, float).mean()) for name, one in stored.items()}
