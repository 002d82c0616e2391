"""One strategy on one benchmark and track: a setting chosen on each seed, then pooled."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lifelong_fair.errors import RecordError
from lifelong_fair.grid.cells import FINISHED, INAPPLICABLE, MISSING, Cell, status_of
from lifelong_fair.metrics.estimates import SCORE, SQUARED_GAP, Estimate, Pooled, jackknife
from lifelong_fair.metrics.figures import Counts, PairGaps
from lifelong_fair.metrics.pooling import pooled_counts
from lifelong_fair.ranking.selection import select
from lifelong_fair.record.result import pooled_records, read_record

BLIND, SEES_GROUP, UPPER_BOUND, FLOOR = KINDS = ("blind", "sees group", "upper bound", "floor")
UNDEFINED = Estimate(None, None)
_OF_SCORE = (SCORE, SQUARED_GAP, "balanced_accuracy", "dp_gap_corrected")


class Entry:
    """Built from a cell per seed.

    Attributes
    ----------
    records, chosen
        By seed, the chosen setting's record and its position among the candidates.
    problems
        How many runs had each status other than finished, with its message.
    lost_seeds
        Those on which every setting failed.
    """

    def __init__(self, title: str, cells: Sequence[Cell], budget: float) -> None:
        self.title, self.cell, self.budget = title, cells[0], budget
        self.records: dict[int, dict[str, Any]] = {}
        self.chosen: dict[int, int] = {}
        self.problems: Counter[tuple[str, str]] = Counter()
        self.lost_seeds: list[int] = []
        self._test_counts: list[list[Counts]] = [[] for _ in self.cell.candidates]
        for cell in sorted(cells, key=lambda cell: cell.seed):
            self._add(cell)
        self.estimates: dict[str, Estimate] = {}
        if self.records:
            pooled = pooled_records(list(self.records.values()), "test", budget)
            self.estimates = jackknife(pooled, len(self.records), budget)
            self._pooled = cache(pooled)

    def _add(self, cell: Cell) -> None:
        outcomes = [status_of(folder) for folder in cell.folders]
        self.problems.update(outcome for outcome in outcomes if outcome[0] != FINISHED)
        statuses = [status for status, _ in outcomes]
        # A choice among the settings that happen to have ended would not be the protocol's.
        if MISSING in statuses:
            return
        finished = [at for at, status in enumerate(statuses) if status == FINISHED]
        if not finished:
            self.lost_seeds.append(cell.seed)
            return
        records = {at: _record_of(cell, cell.folders[at]) for at in finished}
        validation = {at: np.array(one["counts"]["validation"]) for at, one in records.items()}
        self.chosen[cell.seed] = select(validation, self.budget)
        self.records[cell.seed] = records[self.chosen[cell.seed]]
        for at, record in records.items():
            self._test_counts[at].append(np.array(record["counts"]["test"]))

    def pooled_on(self, seeds: Sequence[int]) -> Pooled:
        """What the score needs, by position among `seeds`."""
        own = [list(self.records).index(seed) for seed in seeds]

        def pooled(positions: Sequence[int]) -> dict[str, float]:
            figures = self._pooled(tuple(own[at] for at in positions))
            return {name: figures[name] for name in _OF_SCORE}

        return pooled

    @property
    def score(self) -> Estimate:
        return self.estimates.get(SCORE, UNDEFINED)

    @property
    def is_comparable(self) -> bool:
        """A score from the seeds that survived could flatter a strategy, so it is not ranked."""
        return self.score.value is not None and not self.lost_seeds

    @property
    def sees_group(self) -> bool:
        return bool(self.cell.needs["group_at_prediction"] or self.cell.protocol["sensitive_input"])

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
    def _pair_gaps(self) -> list[PairGaps]:
        counts = (np.array(record["counts"]["test"]) for record in self.records.values())
        return [PairGaps.from_counts(one) for one in counts]

    @property
    def gap_is_noisy(self) -> bool:
        """No pair of groups has rows enough to resolve a gap of the budget."""
        return any(one.noisy(self.budget) for one in self._pair_gaps)

    @property
    def unscored_pairs(self) -> int:
        return max((int((~one.scored(self.budget)).sum()) for one in self._pair_gaps), default=0)

    def setting_points(self) -> list[tuple[float, float]]:
        """Each setting's corrected gap and balanced accuracy on test rows. For show only."""
        pooled = [pooled_counts(c, self.budget)(range(len(c))) for c in self._test_counts if c]
        return [(one["dp_gap_corrected"], one["balanced_accuracy"]) for one in pooled]


def _record_of(cell: Cell, folder: Path) -> dict[str, Any]:
    record = read_record(folder)
    for key in ("seed", "data_fingerprint", "source_fingerprint"):
        if record[key] != getattr(cell, key):
            raise RecordError(f"{folder} is not the run that its grid lists: its {key} differs.")
    return record
