"""What an entry's records must show before any of its code is run. Each check gives its faults."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from lifelong_fair.engine.checks import Outcome
from lifelong_fair.engine.preparation import resolved_settings
from lifelong_fair.entering.entry_file import PackedEntry
from lifelong_fair.errors import listed
from lifelong_fair.json_values import digest
from lifelong_fair.ranking.published_records import published_of, published_titles
from lifelong_fair.registry import is_built_in
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import INAPPLICABLE, Cell
from lifelong_fair.store.identity import IMPLIED_SETTINGS
from lifelong_fair.sweep.plan import plan
from lifelong_fair.sweep.suite import GridConfig, grid_config

Case = tuple[str, str, int]
_MOST_FAULTS = 5
_OF_A_RUN = ("labelled", "lookahead", "order", "sensitive_input", "approval_rate", "all_rows")


def case_of(cell: Cell) -> Case:
    return cell.benchmark, str(cell.protocol.get("labelled")), cell.seed


def outcome_of(check: str, faults: Iterable[str]) -> Outcome:
    if not (found := list(dict.fromkeys(faults))):
        return Outcome(check, "passed")
    more = [f"There are {len(found) - _MOST_FAULTS} more."] * (len(found) > _MOST_FAULTS)
    return Outcome(check, "failed", "\n".join([*found[:_MOST_FAULTS], *more]))


@dataclass(frozen=True)
class Demands:
    """What a suite asks of any strategy: a cell and a run's settings, for each case."""

    config: GridConfig
    cells: dict[Case, Cell]
    settings: dict[Case, dict[str, Any]]

    @classmethod
    def of(cls, suite: str | Path, part: str | None, out: Path) -> "Demands":
        config = grid_config(suite, {"out": out, "part": part, "strategies": ["constant"]})
        planned, settings = plan(config), {}
        jobs = {job.folder: job for job in planned.jobs}
        for cell in planned.cells:
            asked = jobs[cell.folders[0]].config.settings
            own = resolved_settings(asked, planned.data[cell.data_fingerprint])
            settings[case_of(cell)] = {name: getattr(own, name) for name in _OF_A_RUN}
        return cls(config, {case_of(cell): cell for cell in planned.cells}, settings)

    def outcomes(self, entry: PackedEntry) -> list[Outcome]:
        archive = entry.archive
        with TemporaryDirectory() as scratch:
            archive.unpack(Path(scratch))  # Refuses a record that no ranking could read.
        return [
            outcome_of("the suite's protocol", [*_naming(entry), *self._protocol(archive)]),
            outcome_of("the suite's data and splits", self._data(archive)),
            outcome_of("the suite's seeds, and every run of each", self._seeds(archive)),
        ]

    def _known(self, archive: Archive) -> Iterator[tuple[Cell, Cell, list[dict[str, Any]]]]:
        """Each cell that the suite has, with the suite's own and the records of its runs."""
        for cell in archive.cells:
            if due := self.cells.get(case_of(cell)):
                names = (one["run"] for one in cell.candidates)
                yield cell, due, [archive.records[n] for n in names if n in archive.records]

    def _protocol(self, archive: Archive) -> Iterator[str]:
        if len({digest([cell.strategy, cell.version, cell.needs]) for cell in archive.cells}) > 1:
            yield "It holds several strategies, or several versions of one."
        goal, most = self.config.suite.goal, self.config.suite.settings
        for cell, due, records in self._known(archive):
            yield from _differences(cell.protocol, due.protocol)
            yield from _differences({"precision": cell.precision}, {"precision": due.precision})
            if len(cell.candidates) > most:
                yield f"It has {len(cell.candidates)} settings, and the suite allows {most}."
            if cell.goal not in (None, goal):
                yield f"It was trained for {cell.goal}, and the suite has {goal}."
            settings = self.settings[case_of(cell)]
            settings = settings | ({"labelled": "all"} if cell.needs.get("offline") else {})
            for record in records:
                yield from _differences(IMPLIED_SETTINGS | record["config"], settings)
                facts = ("seed", "data_fingerprint", "strategy_id")
                for key in (key for key in facts if record[key] != getattr(cell, key)):
                    yield f"A run on {cell.benchmark} has another {key} than it is listed with."

    def _data(self, archive: Archive) -> Iterator[str]:
        splits = _published_splits(list(self.cells.values()))
        for cell, due, records in self._known(archive):
            if cell.data_fingerprint != due.data_fingerprint:
                yield f"Its {cell.benchmark} is not the suite's data."
                continue
            found = {_split_of(record) for record in records}
            if len(found | splits.get((due.data_fingerprint, cell.seed), set())) > 1:
                yield f"Its counts on {cell.benchmark} are not of seed {cell.seed}'s test rows."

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


def _split_of(record: dict[str, Any]) -> str:
    """The test rows of each task, group and label, whatever was predicted for them."""
    return digest(np.sum(record["counts"]["test"], axis=-1).tolist())


def _published_splits(cells: Sequence[Cell]) -> dict[tuple[str, int], set[str]]:
    titles = published_titles() & {cell.benchmark for cell in cells}
    records = (r for one in titles for a in published_of([one], [1]) for r in a.records.values())
    examples = {(record["data_fingerprint"], record["seed"]): record for record in records}
    return {case: {_split_of(record)} for case, record in examples.items()}
