"""What a reader must know beside a row's score."""

from collections.abc import Iterator

from lifelong_fair.errors import listed
from lifelong_fair.ranking.boards import Board
from lifelong_fair.ranking.entry import FLOOR, Entry
from lifelong_fair.store.grid_cells import INAPPLICABLE, MISSING
from lifelong_fair.store.identity import is_edited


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
    records, goal, cell = entry.records.values(), entry.cell.goal, entry.cell.content
    if goal and (goal["criterion"], goal["budget"]) != (entry.criterion.name, entry.budget):
        yield f"trained for {goal['criterion']} at a budget of {goal['budget']:g}"
    if any(is_edited(record, cell) for record in records):
        yield "its code has changed since some of its runs, and its version has not"
    collapsed = sum(2 * len(one["near_constant_tasks"]) > len(one["tasks"]) for one in records)
    if collapsed and entry.kind != FLOOR:
        yield f"near-constant on most tasks in {collapsed} seed(s)"


def frontier_notes(entry: Entry) -> Iterator[str]:
    """Why the frontier is drawn through fewer settings than were run."""
    search = entry.search
    left_out = {
        "did not finish on every seed": len(entry.cell.candidates) - len(search.complete),
        "are near-constant on most unlabelled tasks": len(search.complete) - len(search.counted),
    }
    for reason, count in left_out.items():
        if count and entry.records and entry.kind != FLOOR:
            yield f"its frontier leaves out {count} setting(s) that {reason}"
