"""What a reader must know beside a row's score: notes on its runs, and warnings on its settings."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lifelong_fair.boards.ranking.row import FLOOR, Entry
from lifelong_fair.boards.ranking.sorting import Board
from lifelong_fair.errors import listed
from lifelong_fair.readers.doubts import sentence
from lifelong_fair.store.grid_cells import INAPPLICABLE, MISSING
from lifelong_fair.store.identity import EDITED, is_edited

OVER_BUDGET = "no setting reaches the budget"
AT_EDGE = "its choice is at the edge of its range on every seed"
CUT_SHORT = "its search_space was cut short"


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
    if entry.unchosen:
        yield f"its first setting stands in on {entry.unchosen} seed(s) with no validation score"
    yield from training_notes([entry])
    records = entry.records.values()
    collapsed = sum(2 * len(one["near_constant_tasks"]) > len(one["tasks"]) for one in records)
    if collapsed and entry.kind != FLOOR:
        yield f"near-constant on most tasks in {collapsed} seed(s)"


def training_notes(entries: Sequence[Entry]) -> Iterator[str]:
    """Of one row, on one board or on several."""
    first, cell = entries[0], entries[0].cell.content
    if (goal := first.cell.goal) and goal != first.objective.goal:
        yield f"trained for {goal['criterion']} at a budget of {goal['budget']:g}"
    if any(is_edited(record, cell) for entry in entries for record in entry.records.values()):
        yield EDITED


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


def warnings_of(entry: Entry) -> str:
    return "; ".join(f"{warning} ({detail})" for warning, detail in _warnings(entry).items())


def warnings_over(entries: Mapping[str, Entry]) -> str:
    """Each warning once, with the benchmarks that it holds on. `entries` are by benchmark."""
    found = {benchmark: _warnings(entry) for benchmark, entry in entries.items()}
    where = {w: [b for b in found if w in found[b]] for w in (OVER_BUDGET, AT_EDGE, CUT_SHORT)}
    return "; ".join(
        f"{warning} ({'every benchmark' if len(own) == len(found) > 1 else listed(own, 3)})"
        for warning, own in where.items()
        if own
    )


def doubts_on(boards: Sequence[Board]) -> str:
    """About their data, by benchmark."""
    found = ((board.benchmark, board.entries[0].doubts) for board in boards)
    return " ".join(f"On {name}: {' '.join(map(sentence, own))}" for name, own in found if own)


def setting_text(setting: Mapping[str, Any]) -> str:
    """As it would be typed after ``--strategy.``."""
    typed = {key: v if isinstance(v, str) else json.dumps(v) for key, v in setting.items()}
    return ", ".join(f"{key}={value}" for key, value in typed.items()) or "as it was run"


def _warnings(entry: Entry) -> dict[str, str]:
    if not entry.records or entry.kind == FLOOR:
        return {}
    gaps = [gap for gap, _ in entry.search.points.values()]
    least, ran = np.fmin.reduce(gaps, initial=np.nan), len(entry.cell.candidates)
    digits = 3 if round(least, 3) > entry.budget else 5  # Or it would read as the budget itself.
    found = {
        OVER_BUDGET: f"the least gap is {least:.{digits}f}" if least > entry.budget else "",
        AT_EDGE: "" if entry.unchosen else ", ".join(_edges(entry)),
        CUT_SHORT: f"{ran} of {ran + entry.unsearched} settings ran" if entry.unsearched else "",
    }
    return {warning: detail for warning, detail in found.items() if detail}


def _edges(entry: Entry) -> Iterator[str]:
    """The numeric options in which a value beyond those tried might have done better."""
    tried = [entry.setting(at) for at in range(len(entry.cell.candidates))]
    for option in tried[0]:
        values = [setting[option] for setting in tried]
        are_numbers = all(type(value) in (int, float) for value in values)
        if not are_numbers or len(set(values)) < 2 or _is_idle(entry, values):
            continue
        chosen = {values[at] for at in entry.chosen.values()}
        for edge, value in (("lowest", min(values)), ("highest", max(values))):
            if chosen == {value}:
                yield f"the {edge} {option}, {value:g}"


def _is_idle(entry: Entry, values: Sequence[float]) -> bool:
    """Whether every value gives the same results. The first is then chosen, for no reason."""
    points = entry.search.points
    results = [frozenset(p for at, p in points.items() if values[at] == v) for v in set(values)]
    return len(set(results)) == 1
