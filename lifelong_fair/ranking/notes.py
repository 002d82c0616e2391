"""What a reader must know beside a row's score."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from lifelong_fair.errors import listed
from lifelong_fair.grid.cells import INAPPLICABLE, MISSING
from lifelong_fair.ranking.boards import Board
from lifelong_fair.ranking.comparison import BETTER, NOISE
from lifelong_fair.ranking.entry import BLIND, FLOOR, SEES_GROUP, UPPER_BOUND, Entry


@dataclass(frozen=True)
class Standing:
    """Scores of the strategies that can be compared, on one board or over a track's."""

    entries: Mapping[str, Entry]
    scores: Mapping[str, float]
    verdicts: Mapping[tuple[str, str], str]

    def of_kind(self, *kinds: str) -> list[str]:
        """Best first."""
        titles = (title for title in self.scores if self.entries[title].kind in kinds)
        return sorted(titles, key=lambda title: -self.scores[title])

    def rank(self, title: str) -> int | None:
        """Among its own kind. Bounds and floors have none, and equal scores share one."""
        if title not in self.scores or (kind := self.entries[title].kind) in (UPPER_BOUND, FLOOR):
            return None
        return 1 + sum(self.scores[other] > self.scores[title] for other in self.of_kind(kind))

    def beaten_by(self, title: str) -> list[str]:
        """For an upper bound: lifelong strategies that score higher without the group's help."""
        if title not in self.scores or self.entries[title].kind != UPPER_BOUND:
            return []
        rivals = self.of_kind(BLIND, *[SEES_GROUP] * self.entries[title].sees_group)
        return [other for other in rivals if self.scores[other] > self.scores[title]]

    def notes(self, title: str) -> Iterator[str]:
        if better := self.beaten_by(title):
            clear = [other for other in better if self.verdicts[other, title] == BETTER]
            yield f"beaten by {listed(clear or better, 2)}" + (
                "" if clear else ", not beyond noise"
            )
        if self.rank(title) is None:
            return
        first = self.of_kind(self.entries[title].kind)[0]
        if first != title and self.verdicts[first, title] == NOISE:
            yield f"within noise of {first}"
        floors = self.of_kind(FLOOR)
        if floors and self.scores[floors[0]] >= self.scores[title]:
            yield f"not above the floor {floors[0]}"


def handicaps(entry: Entry, board: Board) -> list[str]:
    """How it had less than the others on its board."""
    most = max(len(other.records) for other in board.entries)
    settings, allowed = len(entry.cell.candidates), entry.cell.protocol["settings"]
    facts = {
        f"on {len(entry.records)} of {most} seeds": len(entry.records) < most,
        f"with {settings} of {allowed} settings": settings < allowed and entry.kind != FLOOR,
    }
    return [fact for fact, holds in facts.items() if holds and entry.records]


def run_notes(entry: Entry) -> Iterator[str]:
    for (status, message), count in entry.problems.most_common(2):
        if status == INAPPLICABLE:
            yield f"inapplicable: {message.rstrip('.')}"
        elif status == MISSING:
            yield f"{count} run(s) not done yet"
        else:
            yield f"{count} run(s) {status}: {message.rstrip('.')}"
    if entry.records and entry.lost_seeds:
        yield f"not ranked, with no result on seed {listed(entry.lost_seeds, 5)}"
    if entry.records and entry.score.value is None:
        yield "not ranked, since the gap or the accuracy is undefined"
    records = entry.records.values()
    collapsed = sum(2 * len(one["near_constant_tasks"]) > len(one["tasks"]) for one in records)
    if collapsed and entry.kind != FLOOR:
        yield f"near-constant on most tasks in {collapsed} seed(s)"
