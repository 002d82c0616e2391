"""The tables as people read them, for the terminal, Markdown and the page alike."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import pandas as pd
from rich.filesize import decimal

from lifelong_fair.boards.ranking.columns import FORGETTING, OVERALL, Row, part_label
from lifelong_fair.boards.ranking.notes import setting_text
from lifelong_fair.boards.ranking.row import BLIND, FLOOR, KINDS, SEES_GROUP, UPPER_BOUND
from lifelong_fair.boards.ranking.tables import Tables
from lifelong_fair.errors import listed
from lifelong_fair.metrics.classes import Classes
from lifelong_fair.metrics.criteria import CRITERIA, PARITY
from lifelong_fair.metrics.figures import CHANCE, COIN_TOSS
from lifelong_fair.metrics.frontier_area import AREA, BAND
from lifelong_fair.metrics.intervals import SCORE
from lifelong_fair.metrics.objective import Objective
from lifelong_fair.store.grid_cells import FINISHED

HEADINGS = {
    BLIND: "Without the group at prediction",
    SEES_GROUP: "With the group at prediction",
    UPPER_BOUND: "Upper bounds: all tasks and labels at once",
    FLOOR: "Floors",
}
NOISY = "The groups are too small to resolve a gap of the budget, so the scores are noisy."
_MEASURED_ON = {"validation_gap_tasks": "Settings were chosen", "gap_tasks": "The gap is measured"}
_SCORED = {
    "live": "Each task after the first is scored on arrival, before any of its labels is known.",
    "seen": "At each step the tasks so far are taken as one, and the steps are then pooled.",
}
GAP, WORST_GAP = "gap", "worst_gap"
"""In the rows of a view, the figures of whichever criterion it is ranked by."""
MEMORY = "memory_text"
INTERVAL = "The 95% interval says what other seeds would give on these same datasets."
LIVE_FORGETTING = (
    "In a live run, forgetting is counted from a task's arrival, and need not be a fault: a model "
    "that follows drift leaves old tasks behind."
)


def what_the_area_is(objective: Objective) -> str:
    low, high = objective.budget * BAND[[0, -1]]
    return (
        "The frontier area is the balanced accuracy that a strategy's settings can deliver, "
        f"averaged over {objective.criterion.words}s from {low:g} to {high:g}."
    )


def definitions(objective: Objective) -> dict[str, str]:
    """How to read the tables, by term."""
    return {
        "Frontier area": f"{what_the_area_is(objective)} A constant scores 0.5 where there are two "
        "classes. The other figures are of one setting, chosen on each seed's validation rows.",
        "Balanced accuracy": "Balanced accuracy is the mean, over the classes, of the share of "
        "each that is predicted correctly.",
        "Gap": "The gap is how differently the groups are treated within a task, corrected for "
        f"sampling noise. The budget, {objective.budget:g}, is the gap that is allowed.",
        "95% interval": INTERVAL,
        "Could rank": '"Could rank" gives a strategy\'s rank if every difference that is within '
        "noise went for it, and against it. That allows for the number of pairs, by Holm's method.",
        "Kinds of strategy": "Strategies that see the group at prediction are ranked apart. An "
        "upper bound gets all tasks and labels at once, and a floor has no useful model, so "
        'neither has a rank. "Predicts from" says whether one is also told the task of a row.',
        "Fair accuracy": "Fair accuracy is the balanced accuracy that the setting delivers with "
        f"its gap inside {objective.budget:g}, and where each seed draws its own test rows, that "
        "interval also allows for a new sample of people.",
        "Positive rate, parity ratio and worst gap": "A low positive rate shrinks any gap and one "
        "bad task hides in a mean, so read the positive rate, the parity ratio and the worst gap "
        "too. That one is the mean of each seed's largest task gap, uncorrected, so noise alone "
        "makes it large; the worst task is the one with the largest mean gap.",
        "Forgetting": "Forgetting is how much lower a task's balanced accuracy is at the end than "
        f"right after its own step. {LIVE_FORGETTING}",
        "Memory": "Memory is the most that a strategy carried from one step to the next.",
        "To deploy": "The setting to deploy is the best on all seeds' validation rows together.",
    }


@dataclass(frozen=True)
class Column:
    """`digits` is None for text. It sorts by its `source`, unless `sorted_by` names another."""

    heading: str
    source: str
    digits: int | None = None
    sorted_by: str = ""


_FIRST = (
    Column("rank", "frontier_rank", 0),
    Column("strategy", "strategy"),
    Column("frontier area", AREA, 3),
    Column("95% interval", "interval", sorted_by=f"{AREA}_low"),
    Column("could rank", "could_rank", sorted_by="frontier_rank_worst"),
    Column("fair accuracy", SCORE, 3),
    Column("its interval", "score_interval", sorted_by=f"{SCORE}_low"),
    Column("balanced accuracy", "balanced_accuracy", 3),
    Column("gap", GAP, 3),
    Column("positive rate", "positive_rate", 2),
    Column("forgetting", FORGETTING, 3),
    Column("memory", MEMORY, sorted_by="state_bytes"),
    Column("rows kept", "kept_rows", 0),
    Column("seconds", "train_seconds", 1),
)
REMARKS = (Column("note", "frontier_note"), Column("warning", "warning"))
_BY_BENCHMARK = (
    *_FIRST,
    Column("parity ratio", "dp_ratio", 2),
    Column("worst gap", WORST_GAP, 3),
    Column("worst task", "worst_task"),
    Column("to deploy", "to_deploy"),
    Column("predicts from", "predicts_from"),
    Column("look-ahead", "lookahead"),
    Column("settings", "settings", 0),
    Column("seeds", "seeds", 0),
    *REMARKS,
)


@dataclass(frozen=True)
class View:
    """One table. `benchmark` is `OVERALL` for a track's summary, and a `part_label` for a part's.

    `rows` are by kind and then by area, and `pairs` compare them, by their titles.
    """

    track: str
    benchmark: str
    rows: list[Row]
    pairs: dict[tuple[str, str], Row]
    columns: tuple[Column, ...]
    boards: Sequence["View"] = ()

    @property
    def title(self) -> str:
        return f"{self.part.capitalize()} benchmarks" if self.boards else self.benchmark

    @property
    def part(self) -> str:
        """Of a summary."""
        return self.benchmark[1:-1]

    @property
    def is_noisy(self) -> bool:
        return any(row.get("gap_is_noisy") for row in self.rows)

    @property
    def chance(self) -> float:
        """What a constant scores, by the row that has most seeds."""
        known = (row for row in self.rows if pd.notna(row[CHANCE]))
        return float(max(known, key=itemgetter("seeds"), default={CHANCE: COIN_TOSS})[CHANCE])

    @property
    def doubts(self) -> str:
        """Why its figures may mislead, whatever the strategy."""
        return str(self.rows[0]["doubts"])

    @property
    def remark(self) -> str:
        """What is true of every row."""
        unscored = max(row.get("unscored_pairs", 0) for row in self.rows)
        seeds = max(row["seeds"] for row in self.rows)
        noisy = [board.benchmark for board in self.boards if board.is_noisy]
        facts = {
            "One seed gives no interval and no test.": seeds == 1,
            f"With {seeds} seeds, even a large difference may be within noise.": 1 < seeds < 5,
            NOISY: self.is_noisy,
            f"{unscored} pair(s) of groups are too small to be scored.": unscored,
            f"No pair of groups is resolved on {listed(noisy)}, so scores there are noisy.": noisy,
        }
        return " ".join([*(fact for fact, holds in facts.items() if holds), *self.caveats()])

    def caveats(self) -> Iterator[str]:
        """What its scenario, many classes, or another criterion than parity mean for it."""
        if scored := _SCORED.get(self.rows[0]["scored"]):
            yield scored
        boards = self.boards or [self]
        for board in boards:
            if (classes := max(r["classes"] if r["seeds"] else 0 for r in board.rows)) > 2:
                first = board.rows[0]
                is_recall = CRITERIA[first["criterion"]].is_among_the_favourable
                gap = "the largest over them"
                if is_recall and not any(row["favourable"] for row in board.rows):
                    gap = "the mean over them of the gap in their recall"
                yield (
                    f"{board.benchmark} has {classes} classes: the best constant scores "
                    f"{board.chance:.3f} there, and a gap is {gap}."
                )
        rows = [row for board in boards for row in board.rows if row["seeds"]]
        if (criterion := CRITERIA[self.rows[0]["criterion"]]) is PARITY or not rows:
            return
        about_one = [row for row in rows if row["favourable"] or row["classes"] == 2]
        if criterion.is_among_the_favourable and about_one:
            named = {f"{r['favourable']!r} on {r['benchmark']}" for r in rows if r["favourable"]}
            assumed = ["assumed to be label 1" + " elsewhere" * bool(named)]
            said = [*sorted(named), *assumed * any(not row["favourable"] for row in about_one)]
            yield f"The gap is among rows with the favourable outcome: {listed(said)}."
        others = {r["strategy"] for r in rows if not r["trained_for"] and r["kind"] != FLOOR}
        if others:
            is_all = not any(row["trained_for"] for row in rows)
            who = "Every strategy" if is_all else f"Each of {listed(sorted(others), 4)}"
            who = min(others) if len(others) == 1 else who
            yield (
                f"{who} trains the same way whatever the criterion, so "
                f"{criterion.name.replace('_', ' ')} only chooses and scores its settings."
            )
        for column, what in _MEASURED_ON.items():
            few = {r["benchmark"]: (r[column], r["tasks"]) for r in rows if r[column] < r["tasks"]}
            if alone := [name for name, (some, _) in few.items() if some == 1]:
                where = f" ({listed(alone)})" * (0 < len(alone) < len(boards))
                yield f"{what} on the labelled task alone{where}, since the gap needs labels."
            if rest := [f"{k} of {n} tasks on {b}" for b, (k, n) in few.items() if k != 1]:
                yield f"{what} only where two groups have labelled rows enough: {listed(rest)}."

    def by_kind(self) -> list[tuple[str, list[Row]]]:
        return [(kind, list(rows)) for kind, rows in groupby(self.rows, itemgetter("kind"))]

    def sections(self) -> list[tuple[str, list[Row]]]:
        return [(HEADINGS[kind], rows) for kind, rows in self.by_kind()]

    def verdict(self, one: Row, other: Row) -> str:
        """On their areas; empty if they were not compared."""
        pair = self.pairs.get((one["strategy"], other["strategy"]))
        return str(pair["frontier_verdict"]) if pair else ""


@dataclass(frozen=True)
class TrackViews:
    """A track's summary, and its boards."""

    title: str
    objective: Objective
    overall: View
    boards: list[View]
    parts: Sequence[View] = ()

    @property
    def summaries(self) -> list[View]:
        return [self.overall, *self.parts]

    @property
    def shown(self) -> list[View]:
        """The summary of one board would only repeat it."""
        return [*self.summaries, *self.boards] if len(self.boards) > 1 else self.boards


def cell_text(row: Row, column: Column) -> str:
    value = row[column.source]
    if pd.isna(value):
        return str(row.get("status", "")) if column.source == AREA and not row.get("seeds") else ""
    is_text = column.digits is None or isinstance(value, str)
    return str(value) if is_text else f"{value:z,.{column.digits}f}"


def range_text(low: float, high: float, form: str = ".3f") -> str:
    return "" if pd.isna(low) else f"{low:{form}} to {high:{form}}"


def views(tables: Tables) -> list[TrackViews]:
    pairs: dict[tuple[str, str], dict[tuple[str, str], Row]] = defaultdict(dict)
    for pair in tables.comparisons.to_dict("records"):
        pairs[pair["track"], pair["benchmark"]][pair["strategy"], pair["other"]] = pair
    overall, tracks = tables.overall.to_dict("records"), []
    for track, rows in groupby(tables.table.to_dict("records"), itemgetter("track")):
        boards = [
            View(track, name, _readable(own), pairs[track, name], _BY_BENCHMARK)
            for name, own in groupby(rows, itemgetter("benchmark"))
        ]
        means = (row for row in overall if row["track"] == track)
        summary, parts = _summary(OVERALL, means, boards, pairs[track, OVERALL]), []
        by_part = (row for row in tables.parts.to_dict("records") if row["track"] == track)
        for (name, titles), own in groupby(by_part, itemgetter("part", "part_benchmarks")):
            among = [board for board in boards if board.benchmark in json.loads(titles)]
            parts.append(_summary(label := part_label(name), own, among, pairs[track, label]))
        first = boards[0].rows[0]
        objective = Classes(CRITERIA[first["criterion"]], first["budget"])
        tracks.append(TrackViews(track, objective, summary, boards, parts))
    return tracks


def _summary(
    label: str, means: Iterable[Row], boards: list[View], pairs: dict[tuple[str, str], Row]
) -> View:
    areas = [Column(board.benchmark, f"on {board.benchmark}", 3) for board in boards]
    blank: Row = {"seeds": 0, "kept_rows": None} | {column.source: None for column in areas}
    rows = {row["strategy"]: row | blank for row in means}
    for column, board in zip(areas, boards, strict=True):
        for row in board.rows:
            mean = rows[row["strategy"]]
            mean[column.source] = row[AREA] if row["comparable"] else _why_not(row)
            mean["seeds"] = max(mean["seeds"], row["seeds"])
            if row["seeds"]:
                mean["kept_rows"] = max(mean["kept_rows"] or 0, row["kept_rows"])
    columns = (*_FIRST, *areas, Column("predicts from", "predicts_from"), *REMARKS)
    return View(boards[0].track, label, _readable(rows.values()), pairs, columns, boards)


def _why_not(row: Row) -> str:
    return "no rank" if row["status"] == FINISHED else str(row["status"])


def has_area(row: Row) -> bool:
    """One that may be set against the others'."""
    return row.get("comparable", True) and not math.isnan(row[AREA])


def _readable(rows: Iterable[Row]) -> list[Row]:
    def place(row: Row) -> tuple[int, float]:
        return KINDS.index(row["kind"]), -row[AREA] if has_area(row) else 0

    return [row | _texts(row) for row in sorted(rows, key=place)]


def _texts(row: Row) -> Row:
    best, worst = row["frontier_rank_best"], row["frontier_rank_worst"]
    criterion = CRITERIA[row["criterion"]]
    return {
        GAP: row[criterion.corrected],
        WORST_GAP: row.get(criterion.worst),
        MEMORY: "" if pd.isna(row["state_bytes"]) else decimal(row["state_bytes"]),
        "interval": range_text(row[f"{AREA}_low"], row[f"{AREA}_high"]),
        "score_interval": range_text(row[f"{SCORE}_low"], row[f"{SCORE}_high"]),
        "could_rank": best if best == worst else range_text(best, worst, "d"),
        "to_deploy": setting_text(json.loads(row["deploy"])) if row.get("deploy") else "",
    }
