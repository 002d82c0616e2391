"""What a reader must know beside a row's score: notes on its runs, and warnings on its settings."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lifelong_fair.boards.ranking.row import FLOOR, BoardRow
from lifelong_fair.boards.ranking.sorting import Board
from lifelong_fair.errors import listed
from lifelong_fair.readers.doubts import sentence
from lifelong_fair.store.grid_cells import INAPPLICABLE, MISSING
from lifelong_fair.store.identity import EDITED, is_edited
from lifelong_fair.store.lineage import NOT_ALONE

OVER_BUDGET = "no setting reaches the budget"
AT_EDGE = "its choice is at the edge of its range on every seed"
CUT_SHORT = "its search_space was cut short"


def handicaps(row: BoardRow, board: Board) -> list[str]:
    """How it had less than the others on its board."""
    most = max(len(other.records) for other in board.rows)
    settings, allowed = len(row.cell.candidates), row.cell.protocol["settings"]
    facts = {
        f"on {len(row.records)} of {most} seeds": len(row.records) < most,
        f"with {settings} of {allowed} settings": settings < allowed and row.kind != FLOOR,
    }
    return [fact for fact, holds in facts.items() if holds and row.records]


def run_notes(row: BoardRow) -> Iterator[str]:
    for (status, message), count in row.problems.most_common(2):
        if status == INAPPLICABLE:
            yield f"inapplicable: {message.rstrip('.')}"
        elif status == MISSING:
            yield f"{count} run(s) not done yet"
        else:
            yield f"{count} run(s) {status}: {message.rstrip('.')}"
    if row.records and row.lost_seeds:
        yield f"not ranked, with no result on seed {listed(row.lost_seeds, 5)}"
    if row.records and row.score.value is None:
        yield "not ranked, since the gap or the accuracy is undefined"
    if row.unchosen:
        yield f"its first setting stands in on {row.unchosen} seed(s) with no validation score"
    yield from training_notes([row])
    records = row.records.values()
    collapsed = sum(2 * len(one["near_constant_tasks"]) > len(one["tasks"]) for one in records)
    if collapsed and row.kind != FLOOR:
        yield f"near-constant on most tasks in {collapsed} seed(s)"


def training_notes(rows: Sequence[BoardRow]) -> Iterator[str]:
    """Of one row, on one board or on several."""
    first, cell = rows[0], rows[0].cell.content
    for how in sorted({how for row in rows for how in row.not_alone}):
        yield f"not ranked, since {NOT_ALONE[how]}"
    if (goal := first.cell.goal) and goal != first.objective.goal:
        yield f"trained for {goal['criterion']} at a budget of {goal['budget']:g}"
    if any(is_edited(record, cell) for row in rows for record in row.records.values()):
        yield EDITED


def frontier_notes(row: BoardRow) -> Iterator[str]:
    """Why the frontier is drawn through fewer settings than were run."""
    search = row.search
    left_out = {
        "did not finish on every seed": len(row.cell.candidates) - len(search.complete),
        "are near-constant on most unlabelled tasks": len(search.complete) - len(search.counted),
    }
    for reason, count in left_out.items():
        if count and row.records and row.kind != FLOOR:
            yield f"its frontier leaves out {count} setting(s) that {reason}"


def warnings_of(row: BoardRow) -> str:
    return "; ".join(f"{warning} ({detail})" for warning, detail in _warnings(row).items())


def warnings_over(rows: Mapping[str, BoardRow]) -> str:
    """Each warning once, with the benchmarks that it holds on. `rows` are by benchmark."""
    found = {benchmark: _warnings(row) for benchmark, row in rows.items()}
    where = {w: [b for b in found if w in found[b]] for w in (OVER_BUDGET, AT_EDGE, CUT_SHORT)}
    return "; ".join(
        f"{warning} ({'every benchmark' if len(own) == len(found) > 1 else listed(own, 3)})"
        for warning, own in where.items()
        if own
    )


def doubts_on(boards: Sequence[Board]) -> str:
    """About their data, by benchmark."""
    found = ((board.benchmark, board.rows[0].doubts) for board in boards)
    return " ".join(f"On {name}: {' '.join(map(sentence, own))}" for name, own in found if own)


def setting_text(setting: Mapping[str, Any]) -> str:
    """As it would be typed after ``--strategy.``."""
    typed = {key: v if isinstance(v, str) else json.dumps(v) for key, v in setting.items()}
    return ", ".join(f"{key}={value}" for key, value in typed.items()) or "as it was run"


def _warnings(row: BoardRow) -> dict[str, str]:
    if not row.records or row.kind == FLOOR:
        return {}
    gaps = [gap for gap, _ in row.search.points.values()]
    least, ran = np.fmin.reduce(gaps, initial=np.nan), len(row.cell.candidates)
    digits = 3 if round(least, 3) > row.budget else 5  # Or it would read as the budget itself.
    found = {
        OVER_BUDGET: f"the least gap is {least:.{digits}f}" if least > row.budget else "",
        AT_EDGE: "" if row.unchosen else ", ".join(_edges(row)),
        CUT_SHORT: f"{ran} of {ran + row.unsearched} settings ran" if row.unsearched else "",
    }
    return {warning: detail for warning, detail in found.items() if detail}


def _edges(row: BoardRow) -> Iterator[str]:
    """The numeric options in which a value beyond those tried might have done better."""
    tried = [row.setting(at) for at in range(len(row.cell.candidates))]
    for option in tried[0]:
        values = [setting[option] for setting in tried]
        are_numbers = all(type(value) in (int, float) for value in values)
        if not are_numbers or len(set(values)) < 2 or _is_idle(row, values):
            continue
        chosen = {values[at] for at in row.chosen.values()}
        for edge, value in (("lowest", min(values)), ("highest", max(values))):
            if chosen == {value}:
                yield f"the {edge} {option}, {value:g}"


def _is_idle(row: BoardRow, values: Sequence[float]) -> bool:
    """Whether every value gives the same results. The first is then chosen, for no reason."""
    points = row.search.points
    results = [frozenset(p for at, p in points.items() if values[at] == v) for v in set(values)]
    return len(set(results)) == 1
