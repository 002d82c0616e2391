"""The columns that a paper's table can have: their words, their figures, and who is ahead."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

from lifelong_fair.boards.ranking import noise_tests
from lifelong_fair.boards.ranking.columns import FORGETTING, HIGHER, PLAIN_FORGETTING
from lifelong_fair.boards.ranking.compare import directions
from lifelong_fair.boards.ranking.noise_tests import BETTER, WORSE
from lifelong_fair.boards.ranking.row import UNDEFINED, BoardRow, peak_of
from lifelong_fair.errors import ConfigError, unknown
from lifelong_fair.metrics.criteria import Criterion
from lifelong_fair.metrics.frontier_area import AREA
from lifelong_fair.metrics.intervals import (
    KINKED,
    LEVEL,
    SCORE,
    Estimate,
    Jackknifed,
    mean_of_independent,
)

BYTES, KEPT, SECONDS = COSTS = "state_bytes", "kept_rows", "train_seconds"
PEAKS = BYTES, KEPT
Field = Mapping[str, Sequence[BoardRow]]
"""By title, a strategy's row on each of some boards."""


@dataclass(frozen=True)
class PaperColumn:
    """`metric` is its name in ``leaderboard.csv``. `meaning` follows its `words` in a caption.

    Only in one that `is_tested` can a row be ahead.
    """

    metric: str
    heading: str
    words: str
    meaning: str = ""
    is_tested: bool = True

    def figure(self, rows: Sequence[BoardRow]) -> Estimate:
        """The mean over boards; of memory, the most. A cost has no interval."""
        if self.metric in PEAKS:
            return Estimate(peak_of([getattr(row, self.metric) for row in rows]), None)
        if self.metric == AREA:
            return Jackknifed.mean_of([row.area for row in rows]).area_estimate
        mean = mean_of_independent([row.estimates.get(self.metric, UNDEFINED) for row in rows])
        return Estimate(mean.value, None) if self.metric == SECONDS else mean

    def ahead(self, field: Field, rivals: Iterable[str]) -> str | None:
        """The one of `rivals` that `compare` finds better than each of the others, if any is."""
        values = {title: self.figure(field[title]).ends[0] for title in rivals}
        known = [title for title, value in values.items() if not math.isnan(value)]
        if len(known) < 2 or not self.is_tested:
            return None
        direction = directions(field[known[0]][0].criterion)[self.metric]
        best, *rest = sorted(known, key=lambda title: -direction * values[title])
        wanted = {BETTER if direction == HIGHER else WORSE}
        return best if self._verdicts(field, best, rest) == wanted else None

    def _verdicts(self, field: Field, best: str, rest: list[str]) -> set[str]:
        pairs = [(field[best], field[other]) for other in rest]
        if self.metric in KINKED:
            difference = partial(noise_tests.difference, name=self.metric)
            means = (mean_of_independent(list(map(difference, *pair))) for pair in pairs)
            return set(map(noise_tests.verdict, means))
        # Allowing for the other pairs takes far longer, and can only take a finding away.
        if not all(noise_tests.jackknifed_difference(*p, self.metric).p < LEVEL for p in pairs):
            return {noise_tests.NOISE}
        others = (p for p in combinations(field, 2) if not (best in p and {*p} <= {best, *rest}))
        pairs += [(field[one], field[other]) for one, other in others]
        return {one.verdict for one in noise_tests.tested_together(pairs, self.metric)[: len(rest)]}


def known_columns(criterion: Criterion) -> dict[str, PaperColumn]:
    gap, column = criterion.words, PaperColumn
    lost = "that a task loses between its own step and the last"
    held = "the most that any setting carried between steps"
    gained = "the balanced accuracy that a task gains between the first step and the one before it"
    return {
        "area": column(AREA, "area", "frontier area"),
        SCORE: column(SCORE, "fair", "fair accuracy", "the balanced accuracy inside the budget"),
        "balanced_accuracy": column("balanced_accuracy", "acc.", "balanced accuracy"),
        "accuracy": column("accuracy", "plain", "plain accuracy"),
        "auc": column("auc", "AUC", "ROC AUC"),
        "gap": column(criterion.corrected, "gap", gap, "corrected for sampling noise"),
        "uncorrected_gap": column(criterion.gap, "raw", f"uncorrected {gap}"),
        "worst_gap": column(criterion.worst, "worst", f"worst {gap}", "of any task, uncorrected"),
        "dp_ratio": column("dp_ratio", "ratio", "parity ratio"),
        "positive_rate": column("positive_rate", "pos.", "positive rate", is_tested=False),
        "probe_auc": column("probe_auc", "probe", "probe AUC", "for the group"),
        "forgetting": column(FORGETTING, "forg.", "forgetting", f"the balanced accuracy {lost}"),
        PLAIN_FORGETTING: column(
            PLAIN_FORGETTING, "p.forg.", "plain forgetting", f"the plain accuracy {lost}"
        ),
        "forward_transfer": column(
            "forward_transfer_balanced_accuracy", "fwd.", "forward transfer", gained
        ),
        "memory": column(BYTES, "mem.", "memory", held, is_tested=False),
        KEPT: column(KEPT, "rows", "kept rows", "the most on any seed", is_tested=False),
        "time": column(SECONDS, "time", "training time", "in seconds", is_tested=False),
    }


def columns_named(names: Iterable[str], criterion: Criterion) -> list[PaperColumn]:
    """Each also goes by its name in ``leaderboard.csv``."""
    known = known_columns(criterion)
    by_name = {column.metric: column for column in known.values()} | known
    for name in (name for name in names if name not in by_name):
        raise ConfigError(unknown("column", name, known))
    return list(dict.fromkeys(by_name[name] for name in names))
