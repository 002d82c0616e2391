"""One strategy on one benchmark and track: a setting chosen on each seed, then pooled."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from lifelong_fair.boards.ranking.search import Search
from lifelong_fair.metrics import figures
from lifelong_fair.metrics.classes import Classes
from lifelong_fair.metrics.figures import Counts, Floats, Kept, PairGaps
from lifelong_fair.metrics.frontier_area import AREA
from lifelong_fair.metrics.intervals import (
    SCORE,
    Estimate,
    Jackknifed,
    Pooled,
    Score,
    estimates_of,
    leaving_one_out,
)
from lifelong_fair.readers.doubts import Stored, shows_group
from lifelong_fair.store.compact import with_steps
from lifelong_fair.store.grid_cells import FINISHED, INAPPLICABLE, MISSING, Cell
from lifelong_fair.store.lineage import NOT_ALONE
from lifelong_fair.store.result import pooled_records

BLIND = "blind"
SEES_GROUP = "sees group"
UPPER_BOUND = "upper bound"
FLOOR = "floor"
KINDS = BLIND, SEES_GROUP, UPPER_BOUND, FLOOR
UNDEFINED = Estimate(None, None)
Seeds = tuple[int, ...]
_COSTS = ("train_seconds", "kept_rows", "state_bytes")


class BoardRow:
    """Built from a cell per seed.

    Attributes
    ----------
    records, chosen
        By seed, the chosen setting's record and its position among the candidates.
    counts
        Of "validation" and "test" rows: for each seed, by the setting's position.
    search
        All its settings, over those seeds.
    problems
        How many runs had each status other than finished, with its message.
    lost_seeds, unchosen
        Those on which every setting failed; and on how many validation rows could score none.
    not_alone
        How any setting's runs failed to score each row alone.
    doubts
        About the data of its board.
    """

    def __init__(self, title: str, cells: Sequence[Cell], objective: Classes) -> None:
        objective = cells[0].judged_by(objective)
        self.title, self.cell, self.objective = title, cells[0], objective
        self.budget, self.criterion = objective.budget, objective.criterion
        # A cell that an earlier release wrote does not say.
        self.unsearched = max(cell.unsearched for cell in cells)
        self.problems: Counter[tuple[str, str]] = Counter()
        self.lost_seeds: list[int] = []
        self.doubts: Sequence[Stored] = ()
        by_seed = dict(self._finished(sorted(cells, key=lambda cell: cell.seed)))
        every = [record for own in by_seed.values() for record in own.values()]
        self.not_alone = NOT_ALONE.keys() & {record["row_scoring"] for record in every}
        self._sizes = [record["state_bytes"] for record in every]
        self.counts = {
            part: [{at: one["counts"][part] for at, one in own.items()} for own in by_seed.values()]
            for part in ("validation", "test")
        }
        self.search = Search(self.counts["validation"], self.counts["test"], objective)
        self.chosen = {seed: at for seed, (at, _) in zip(by_seed, self.search.choices, strict=True)}
        self.unchosen = sum(not is_known for _, is_known in self.search.choices)
        self.records = {seed: _as_shown(by_seed[seed][at]) for seed, at in self.chosen.items()}
        # Every comparison asks for the same few sets of seeds.
        self._replicates: dict[Seeds, dict[str, list[float]]] = {}
        self._estimates: dict[Seeds, dict[str, Estimate]] = {}

    def _finished(self, cells: Sequence[Cell]) -> Iterator[tuple[int, dict[int, dict[str, Any]]]]:
        """The seeds that count, each with its records. What is amiss is noted on the way."""
        for cell in cells:
            outcomes = cell.statuses()
            self.problems.update(outcome for outcome in outcomes if outcome[0] != FINISHED)
            # A choice among the settings that happen to have ended would not be the protocol's.
            if any(status == MISSING for status, _ in outcomes):
                continue
            if records := cell.records():
                yield cell.seed, records
            else:
                self.lost_seeds.append(cell.seed)

    @property
    def state_bytes(self) -> int | None:
        """Of every setting's runs, the most, since all of them make the frontier."""
        return peak_of(self._sizes)

    @property
    def kept_rows(self) -> int | None:
        """Of the chosen settings' runs, the most."""
        return peak_of([record["kept_rows"] for record in self.records.values()])

    @cached_property
    def _chosen_counts(self) -> Counts:
        by_seed = zip(self.counts["test"], self.chosen.values(), strict=True)
        return np.array([counts[at] for counts, at in by_seed])

    @cached_property
    def _pooled(self) -> Pooled:
        """Of several sets of seeds at once."""
        records, search = list(self.records.values()), self.search
        metrics = pooled_records(records, "test", self.objective)
        others = {name: np.array([one[name] for one in records], dtype=float) for name in _COSTS}
        others["positive_rate"] = figures.task_positive_rates(self._chosen_counts.sum(axis=1))

        def pooled(kept: Kept) -> dict[str, list[float]]:
            means = {name: values[kept].mean(axis=0).tolist() for name, values in others.items()}
            return metrics(kept) | means | {AREA: search.areas(np.array(kept))}

        return pooled

    def _on_each(self, seeds: Seeds, sets: Sequence[Sequence[int]]) -> dict[str, list[float]]:
        """Its figures on sets of one size, which hold positions among `seeds`."""
        own = np.array([list(self.records).index(seed) for seed in seeds])
        return self._pooled(own[np.transpose(sets)])

    def pooled_on(self, seeds: Seeds) -> Callable[[Sequence[int]], dict[str, float]]:
        """Its figures, by position among `seeds`."""
        return lambda kept: {name: one for name, (one,) in self._on_each(seeds, [kept]).items()}

    def _replicated(self, seeds: Seeds) -> dict[str, list[float]]:
        """Every figure's `replicates`."""
        if seeds not in self._replicates:
            whole = self._on_each(seeds, [range(len(seeds))])
            rest = self._on_each(seeds, leaving_one_out(len(seeds))) if seeds[1:] else {}
            self._replicates[seeds] = {name: whole[name] + rest.get(name, []) for name in whole}
        return self._replicates[seeds]

    def _estimated(self, seeds: Seeds) -> dict[str, Estimate]:
        if seeds not in self._estimates:
            self._estimates[seeds] = estimates_of(self._replicated(seeds), self.budget)
        return self._estimates[seeds]

    def replicates_on(self, seeds: Seeds, metric: str) -> Floats:
        replicated = self._replicated(seeds)
        return np.array(replicated.get(metric, [np.nan] * len(replicated[AREA])))

    def score_on(self, seeds: Seeds, name: str) -> Score:
        return Score(self._estimated(seeds)[name].ends, self.replicates_on(seeds, name)[1:])

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Every figure. Only the area's interval is about other seeds on the same data."""
        seeds = tuple(self.records)
        return self._estimated(seeds) | {AREA: self.area.area_estimate} if seeds else {}

    @cached_property
    def area(self) -> Jackknifed:
        seeds = tuple(self.records)
        return Jackknifed.of(self.replicates_on(seeds, AREA)) if seeds else Jackknifed()

    @property
    def score(self) -> Estimate:
        return self.estimates.get(SCORE, UNDEFINED)

    @property
    def is_comparable(self) -> bool:
        """A score from the seeds that survived could flatter a strategy, so it is not ranked."""
        return self.score.value is not None and not (self.lost_seeds or self.not_alone)

    @property
    def area_is_comparable(self) -> bool:
        return self.is_comparable and not np.isnan(self.area.value)

    def setting(self, position: int) -> dict[str, Any]:
        setting: dict[str, Any] = self.cell.candidates[position]["setting"]
        return setting

    @property
    def sees_group(self) -> bool:
        is_given = self.cell.needs["group_at_prediction"] or self.cell.protocol["sensitive_input"]
        return bool(is_given) or shows_group(self.doubts)

    @property
    def kind(self) -> str:
        if self.cell.needs["floor"]:
            return FLOOR
        if self.cell.needs["offline"]:
            return UPPER_BOUND
        return SEES_GROUP if self.sees_group else BLIND

    @property
    def predicts_from(self) -> str:
        seen = {"x": True, "task": self.cell.needs["task_at_prediction"], "group": self.sees_group}
        return ", ".join(name for name, is_seen in seen.items() if is_seen)

    @property
    def status(self) -> str:
        statuses = {status for status, _ in self.problems}
        if self.records:
            return "partial" if statuses else FINISHED
        if statuses == {INAPPLICABLE}:
            return INAPPLICABLE
        return "unfinished" if statuses <= {MISSING, INAPPLICABLE} else "failed"

    @cached_property
    def _pair_gaps(self) -> PairGaps:
        return PairGaps.from_counts(self._chosen_counts, self.criterion)

    @property
    def worst_task(self) -> str:
        """The one with the largest mean gap."""
        if not self.records:
            return ""
        gaps = figures.mean_over_seeds(figures.task_gaps(self._chosen_counts, self.criterion))
        gaps = np.nan_to_num(gaps)
        return str(next(iter(self.records.values()))["tasks"][gaps.argmax()]) if gaps.any() else ""

    @property
    def n_classes(self) -> int | None:
        return int(self._chosen_counts.shape[-1]) if self.records else None

    @property
    def scored_tasks(self) -> int:
        """A live run leaves out the first."""
        tasks = max((len(one["tasks"]) for one in self.records.values()), default=0)
        return max(0, tasks - (self.cell.protocol.get("scored") == "live"))

    def tasks_with_a_gap(self, part: str) -> int:
        """How many tasks' "validation" or "test" rows can measure it, on some seed."""
        if not self.records:
            return 0
        counts = np.array([next(iter(by_setting.values())) for by_setting in self.counts[part]])
        squared, *_ = figures.pair_terms(counts, self.criterion)
        return int((~np.isnan(squared)).any(axis=(0, 2)).sum())

    @property
    def gap_is_noisy(self) -> bool:
        """No pair of groups has rows enough to resolve a gap of the budget."""
        return bool(self.records and self._pair_gaps.noisy(self.budget).any())

    @property
    def unscored_pairs(self) -> int:
        if not self.records:
            return 0
        classes = len(figures.compared_classes(self._chosen_counts.shape[-1]))
        return int((~self._pair_gaps.scored(self.budget)).sum(axis=-1).max()) // classes


def peak_of(sizes: Sequence[int | None]) -> int | None:
    """None unless all of them are known."""
    known = [size for size in sizes if size is not None]
    return max(known, default=None) if len(known) == len(sizes) else None


def _as_shown(record: dict[str, Any]) -> dict[str, Any]:
    """What counts can give is not taken on trust. A run that was packed as an entry has no time."""
    seconds, counts = record["train_seconds"], record["counts"]["test"]
    return with_steps(record) | {
        "train_seconds": np.nan if seconds is None else seconds,
        "near_constant_tasks": list(compress(record["tasks"], figures.near_constant(counts))),
    }
