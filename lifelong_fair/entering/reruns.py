"""Runs an entry's own code on a sample of its runs."""

import random
import secrets
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lifelong_fair.engine.checks import Outcome
from lifelong_fair.entering.agreement import Repeat, disagreements
from lifelong_fair.entering.entry_file import PackedEntry
from lifelong_fair.entering.entry_source import source_of
from lifelong_fair.entering.record_checks import Demands, case_of, outcome_of
from lifelong_fair.entering.verification import Verification
from lifelong_fair.errors import LifelongFairError
from lifelong_fair.importing import make_importable
from lifelong_fair.objectives.kinds import objective_for
from lifelong_fair.safe_writes import locked
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import FINISHED, Cell, status_of
from lifelong_fair.store.result import read_record
from lifelong_fair.sweep.grid import carry_out
from lifelong_fair.sweep.plan import Plan, entrant_of, plan
from lifelong_fair.sweep.suite import GridConfig

SOURCE_CHECK, RERUN_CHECK = "its source is the code that was run", "a re-run of a sample agrees"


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
    execution = replace(
        config.execution, workers=asked.workers, progress=asked.progress, keep_models=False
    )
    suite, shared = replace(config.suite, strategies=(strategy,)), config.shared
    try:
        imported = source_of(entrant_of(strategy, suite.settings))
        planned = plan(GridConfig(suite, replace(shared, probes=False), execution))
        faults = list(_source_faults(entry, imported, planned))
    except LifelongFairError as error:
        faults = [str(error)]
    if faults:
        return [outcome_of(SOURCE_CHECK, faults), Outcome(RERUN_CHECK, "skipped")]
    seed = secrets.randbelow(10**6) if asked.seed is None else asked.seed
    cells = {case_of(cell): cell for cell in planned.cells}
    picks = sample_of(entry.archive, asked.sample, seed)
    folders = [cells[case_of(pick.cell)].folders[pick.setting] for pick in picks]
    with locked(execution.out):
        carry_out(Plan([], [job for job in planned.jobs if job.folder in folders], {}), execution)
    return [Outcome(SOURCE_CHECK, "passed"), _compared(entry, demands, picks, folders, seed)]


def _source_faults(entry: PackedEntry, imported: dict[str, str], planned: Plan) -> Iterator[str]:
    if any(entry.source.get(name) != text for name, text in imported.items()):
        yield "Python imported another module of the same name in place of the entry's."
    cells = {case_of(cell): cell for cell in planned.cells}
    for claimed in entry.archive.cells:
        ours = cells[case_of(claimed)]
        for what, (one, other) in {
            "title": (ours.strategy, claimed.strategy),
            "code": (ours.strategy_id, claimed.strategy_id),
            "options or settings": (ours.version[1:], claimed.version[1:]),
            # A later release may add a need.
            "needs": (ours.needs, ours.needs | claimed.needs),
        }.items():
            if one != other:
                yield f"Its records and its source differ in their {what}."


def sample_of(archive: Archive, size: int, seed: int) -> list[Pick]:
    """At random, from each benchmark in turn."""
    picks = [Pick(cell, at) for cell in archive.cells for at in range(len(cell.candidates))]
    picks = [pick for pick in picks if pick.name in archive.records]
    random.Random(seed).shuffle(picks)
    turns: dict[str, Iterator[int]] = {p.cell.benchmark: iter(range(len(picks))) for p in picks}
    return sorted(picks, key=lambda pick: next(turns[pick.cell.benchmark]))[:size]


def _compared(
    entry: PackedEntry, demands: Demands, picks: list[Pick], folders: list[Path], seed: int
) -> Outcome:
    repeats, faults, identical = list[Repeat](), [], 0
    for pick, folder in zip(picks, folders, strict=True):
        status, message = status_of(folder)
        if status != FINISHED:
            faults.append(f"{pick}: the re-run {status}. {message}")
            continue
        found = read_record(folder)
        identical += found["counts"] == entry.archive.records[pick.name]["counts"]
        repeats += _repeats(pick, found, entry.archive, demands.config.suite.goal)
    detail = f"{identical} of {len(picks)} re-runs gave the very same counts (--seed {seed})."
    outcome = outcome_of(RERUN_CHECK, [*faults, *disagreements(repeats)])
    return replace(outcome, detail=f"{outcome.detail}\n{detail}".strip())


def _repeats(
    pick: Pick, found: dict[str, Any], archive: Archive, goal: dict[str, Any]
) -> Iterator[Repeat]:
    objective = objective_for(pick.cell.target, **goal, favourable=pick.cell.favourable)
    board = case_of(pick.cell)[:2]
    others = (Pick(cell, pick.setting) for cell in archive.cells if case_of(cell)[:2] == board)
    by_seed = [archive.records[one.name] for one in others if one.name in archive.records]
    records = [archive.records[pick.name], found, *by_seed]
    # Test rows give the scores, and validation rows choose the setting.
    for part, name in product(("test", "validation"), ("balanced_accuracy", "gap")):
        key = objective.criterion.gap if name == "gap" else name
        values = [objective.summarise(np.array(one["counts"][part]))[key] for one in records]
        figure = f"{part} {name.replace('_', ' ')}"
        yield Repeat(str(pick), figure, values[0], values[1], values[2:])
