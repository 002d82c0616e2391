"""Who ranks where, on one board or over several, by each of the two scores."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from lifelong_fair.boards.ranking.noise_tests import (
    BETTER,
    NOISE,
    WORSE,
    Tested,
    tested_together,
    verdict,
)
from lifelong_fair.boards.ranking.row import BLIND, FLOOR, SEES_GROUP, UPPER_BOUND, BoardRow
from lifelong_fair.boards.ranking.sorting import Board
from lifelong_fair.errors import listed
from lifelong_fair.metrics.frontier_area import AREA
from lifelong_fair.metrics.intervals import Estimate, mean_of_independent

Pair = tuple[str, str]


@dataclass(frozen=True)
class Standing:
    """Scores of the strategies that can be compared, on one board or over a track's."""

    rows: Mapping[str, BoardRow]
    scores: Mapping[str, float]
    verdicts: Mapping[Pair, str]
    tests: Mapping[Pair, Tested] | None = None

    def of_kind(self, *kinds: str) -> list[str]:
        """Best first."""
        titles = (title for title in self.scores if self.rows[title].kind in kinds)
        return sorted(titles, key=lambda title: -self.scores[title])

    def rank(self, title: str) -> int | None:
        """Among its own kind. Bounds and floors have none, and equal scores share one."""
        if title not in self.scores or (kind := self.rows[title].kind) in (UPPER_BOUND, FLOOR):
            return None
        return 1 + sum(self.scores[other] > self.scores[title] for other in self.of_kind(kind))

    def possible_ranks(self, title: str) -> tuple[int, int] | tuple[None, None]:
        """The best and the worst, if every difference that is noise went for it or against it."""
        if (rank := self.rank(title)) is None:
            return None, None
        field = self.of_kind(self.rows[title].kind)
        verdicts = [self.verdicts[title, other] for other in field if other != title]
        # A verdict is on the seeds that both have, and a rank on all of each one's.
        return min(rank, 1 + verdicts.count(WORSE)), max(rank, len(field) - verdicts.count(BETTER))

    def beaten_by(self, title: str) -> list[str]:
        """For an upper bound: lifelong strategies that score higher without the group's help."""
        if title not in self.scores or self.rows[title].kind != UPPER_BOUND:
            return []
        rivals = self.of_kind(BLIND, *[SEES_GROUP] * self.rows[title].sees_group)
        return [other for other in rivals if self.scores[other] > self.scores[title]]

    def notes(self, title: str) -> Iterator[str]:
        if better := self.beaten_by(title):
            clear = [other for other in better if self.verdicts[other, title] == BETTER]
            yield f"beaten by {listed(clear or better, 2)}{'' if clear else ', not beyond noise'}"
        if self.rank(title) is None:
            return
        first, *rest = self.of_kind(self.rows[title].kind)
        if self.tests and first == title and rest and self.verdicts[first, rest[0]] == BETTER:
            yield f"ahead of {rest[0]} beyond noise ({self.tests[first, rest[0]].evidence})"
        if first != title and self.verdicts[first, title] == NOISE:
            evidence = f" ({self.tests[first, title].evidence})" if self.tests else ""
            yield f"within noise of {first}{evidence}"
        floors = self.of_kind(FLOOR)
        if floors and self.scores[floors[0]] >= self.scores[title]:
            yield f"not above the floor {floors[0]}"


def on_every(boards: Sequence[Board]) -> dict[str, list[BoardRow]]:
    """The strategies that have a score on every one of `boards`, with a row per board."""
    scored = [{one.title: one for one in board.rows if one.is_comparable} for board in boards]
    whole = (title for title in scored[0] if all(title in one for one in scored))
    return {title: [one[title] for one in scored] for title in whole}


class HeadToHead:
    """The strategies that have a score on every one of some boards, each against each.

    Attributes
    ----------
    field
        Their rows, by title.
    differences, tests
        Of ``fair_accuracy`` and of ``frontier_area``, for each pair in both orders.
    by_score, by_area
        The standing by each.
    """

    def __init__(
        self, boards: Sequence[Board], difference: Callable[[BoardRow, BoardRow], Estimate]
    ) -> None:
        self.field = field = on_every(boards)
        self.differences: dict[Pair, Estimate] = {}
        self.tests: dict[Pair, Tested] = {}
        tests = tested_together(combinations(field.values(), 2), AREA)
        for (one, other), test in zip(combinations(field, 2), tests, strict=True):
            mean = mean_of_independent(list(map(difference, field[one], field[other])))
            self.differences |= {(one, other): mean, (other, one): -mean}
            self.tests |= {(one, other): test, (other, one): -test}

        rows = {row.title: row for board in boards for row in board.rows}
        # One that sees the group on any of them is not blind over all.
        rows |= {one.title: one for board in boards for one in board.rows if one.sees_group}
        scores = {title: fmean(one.score.value or 0 for one in own) for title, own in field.items()}
        verdicts = {pair: verdict(estimate) for pair, estimate in self.differences.items()}
        self.by_score = Standing(rows, scores, verdicts)
        scores = {
            title: fmean(row.area.value for row in own)
            for title, own in field.items()
            if all(row.area_is_comparable for row in own)
        }
        verdicts = {pair: test.verdict for pair, test in self.tests.items()}
        self.by_area = Standing(rows, scores, verdicts, self.tests)
