"""The leaderboard's tables: by benchmark, over all of a track's, pair by pair, and by setting.

The columns of ``leaderboard.csv`` whose names do not explain them:

frontier_rank_best, frontier_rank_worst
    The ends of "could rank".
frontier_beaten, beaten
    Whether an upper bound is beaten, by area and by fair accuracy.
deploy, chosen, options
    The setting to deploy; each seed's choice; and the strategy's other options.
comparable, incomplete
    Whether the row can be ranked; and whether it had failed runs, or fewer seeds or settings.
worst_task
    The task with the largest mean gap. ``dp_gap_worst_task`` is the mean of each seed's worst.
train_seconds, kept_rows
    The chosen runs' mean time, and the most rows that any of them kept.
state_bytes
    The most that any of its runs carried from one step to the next. Empty if that is not known.
gap_tasks, validation_gap_tasks
    On how many tasks the test rows, and the validation rows, can measure the gap.
unscored_pairs
    How many pairs of groups the corrected gap leaves out.
trained_for
    The criterion that the strategy was given, if it reads one.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import permutations
from statistics import fmean

import numpy as np
import pandas as pd

from lifelong_fair.boards.ranking import columns, notes
from lifelong_fair.boards.ranking.columns import (
    FORGETTING,
    OVERALL,
    PLAIN_FORGETTING,
    Row,
    part_label,
    with_interval,
)
from lifelong_fair.boards.ranking.noise_tests import Tested, difference, verdict
from lifelong_fair.boards.ranking.notes import frontier_notes, handicaps, run_notes
from lifelong_fair.boards.ranking.row import KINDS, UNDEFINED, BoardRow, peak_of
from lifelong_fair.boards.ranking.sorting import Board, PartTitles, Track
from lifelong_fair.boards.ranking.standings import HeadToHead, Standing
from lifelong_fair.config import SCENARIO
from lifelong_fair.metrics.figures import CHANCE
from lifelong_fair.metrics.frontier_area import AREA
from lifelong_fair.metrics.intervals import SCORE, Estimate, Jackknifed, mean_of_independent
from lifelong_fair.metrics.kinds import named_outcome
from lifelong_fair.store.grid_cells import FINISHED

_RANKS = ("frontier_rank", "frontier_rank_best", "frontier_rank_worst")
_WHERE = ("track", "benchmark", "strategy")


@dataclass(frozen=True)
class Tables:
    """The content of the CSV files. Released columns and rows keep their places."""

    table: pd.DataFrame
    overall: pd.DataFrame
    comparisons: pd.DataFrame
    frontiers: pd.DataFrame = field(default_factory=pd.DataFrame, kw_only=True)
    parts: pd.DataFrame = field(default_factory=pd.DataFrame, kw_only=True)

    @classmethod
    def of(cls, tracks: Sequence[Track], parts: PartTitles | None = None) -> "Tables":
        by_part: list[Row] = []
        by_benchmark: list[Row] = []
        overall: list[Row] = []
        pairs: list[Row] = []
        points: list[tuple[object, ...]] = []
        # A track's differences are made of its boards'.
        compare = cache(difference)
        for track in tracks:
            where = {"track": track.title, "labelled": str(track.protocol["labelled"])}
            for board in track.boards:
                compared = HeadToHead([board], compare)
                here = where | {"benchmark": board.benchmark}
                by_benchmark += (_table_row(board, row, compared, where) for row in board.rows)
                pairs += (here | pair for pair in _pairs(compared))
                points += _points(track, board)
            compared = HeadToHead(track.boards, compare)
            overall += _overall_rows(track.boards, compared, where)
            pairs += (where | {"benchmark": OVERALL} | pair for pair in _pairs(compared))
            for name, boards in track.parts(parts or {}).items():
                compared = HeadToHead(boards, compare)
                titles = [board.benchmark for board in boards]
                part = {"part": name, "part_benchmarks": json.dumps(titles)}
                by_part += (part | one for one in _overall_rows(boards, compared, where))
                pairs += (where | {"benchmark": part_label(name)} | one for one in _pairs(compared))
        whole = dict.fromkeys(("rank", *_RANKS, "state_bytes", "label_delay", "memory"), "Int64")
        counts = dict.fromkeys(("kept_rows", "strategy_version", "classes"), "Int64")
        point = tracks[0].boards[0].rows[0].criterion.corrected, "balanced_accuracy"
        frontier_columns = [*_WHERE, "setting", *point, "is_corner", "deploy"]
        return cls(
            pd.DataFrame(by_benchmark).astype(whole | counts),
            pd.DataFrame(overall).astype(whole),
            pd.DataFrame(pairs, columns=[*_WHERE, *_pair("", UNDEFINED, Tested())]),
            frontiers=pd.DataFrame(points, columns=frontier_columns),
            parts=pd.DataFrame(by_part).astype(whole if by_part else {}),
        )


def _pairs(compared: HeadToHead) -> Iterator[Row]:
    for pair in permutations(compared.field, 2):
        found = _pair(pair[1], compared.differences[pair], compared.tests[pair])
        yield {"strategy": pair[0]} | found


def _pair(other: str, score: Estimate, area: Tested) -> Row:
    return {
        "other": other,
        "verdict": verdict(score),
        **with_interval("difference", score),
        **with_interval("frontier_difference", area.difference.estimate),
        "frontier_df": area.difference.freedom,
        "frontier_p": area.difference.p,
        "frontier_p_holm": area.p_holm,
        "frontier_verdict": area.verdict,
    }


def _points(track: Track, board: Board) -> Iterator[tuple[object, ...]]:
    for row in board.rows:
        where, search = (track.title, board.benchmark, row.title), row.search
        for at, point in search.points.items():
            setting = json.dumps(row.setting(at))
            yield *where, setting, *point, point in search.corners, at == search.to_deploy


def _table_row(board: Board, row: BoardRow, compared: HeadToHead, where: Row) -> Row:
    records, cell, standing = list(row.records.values()), row.cell, compared.by_score
    facts, to_deploy = [*run_notes(row), *handicaps(row, board)], row.search.to_deploy
    return {
        "benchmark": board.benchmark,
        "strategy": row.title,
        "seeds": len(records),
        "kind": row.kind,
        "rank": standing.rank(row.title),
        "status": row.status,
        "comparable": row.is_comparable,
        **_figures(row, columns.METRICS),
        **_figures(row, columns.SIGNED_METRICS, least=-1),
        "worst_task": row.worst_task,
        "predicts_from": row.predicts_from,
        "lookahead": _lookahead(row),
        "train_seconds": fmean(one["train_seconds"] for one in records) if records else np.nan,
        "kept_rows": row.kept_rows,
        "settings": len(cell.candidates),
        "chosen": json.dumps({seed: row.setting(at) for seed, at in row.chosen.items()}),
        "beaten": bool(standing.beaten_by(row.title)),
        "incomplete": _is_incomplete(row, board),
        "gap_is_noisy": row.gap_is_noisy,
        "unscored_pairs": row.unscored_pairs,
        "note": "; ".join([*facts, *standing.notes(row.title)]),
        "budget": row.budget,
        "data_fingerprint": cell.data_fingerprint,
        "source_fingerprint": next(iter(records), cell.content)["source_fingerprint"],
        **where,
        **_by_area(row.title, row.area, compared.by_area, [*facts, *frontier_notes(row)]),
        **_figures(row, ["positive_rate"]),
        "deploy": "" if to_deploy is None else json.dumps(row.setting(to_deploy)),
        "options": json.dumps(cell.options),
        "warning": notes.warnings_of(row),
        "strategy_version": cell.strategy_version,
        "criterion": row.criterion.name,
        "trained_for": cell.goal["criterion"] if cell.goal else "",
        "tasks": row.scored_tasks,
        "gap_tasks": row.tasks_with_a_gap("test"),
        "validation_gap_tasks": row.tasks_with_a_gap("validation"),
        **_figures(row, columns.gaps_of(row.criterion)),
        "classes": row.n_classes,
        CHANCE: row.search.chance(),
        "favourable": next((named_outcome(one) for one in records), ""),
        "doubts": notes.doubts_on([board]),
        "state_bytes": row.state_bytes,
        **_scenario(row),
        **_figures(row, [PLAIN_FORGETTING], least=-1),
    }


def _scenario(row: BoardRow) -> Row:
    own = {name: row.cell.protocol.get(name, unset) for name, unset in SCENARIO.items()}
    return own | {"labels_of": str(own["labels_of"])}


def _figures(row: BoardRow, names: Iterable[str], least: float = 0) -> Row:
    parts = (with_interval(name, row.estimates.get(name, UNDEFINED), least) for name in names)
    return {column: value for part in parts for column, value in part.items()}


def _by_area(title: str, area: Jackknifed, standing: Standing, facts: Iterable[str]) -> Row:
    ranks = standing.rank(title), *standing.possible_ranks(title)
    return {
        **with_interval(AREA, area.area_estimate, 0),
        f"{AREA}_df": area.freedom,
        **dict(zip(_RANKS, ranks, strict=True)),
        "frontier_beaten": bool(standing.beaten_by(title)),
        "frontier_note": "; ".join([*facts, *standing.notes(title)]),
    }


def _is_incomplete(row: BoardRow, board: Board) -> bool:
    return row.status == "partial" or bool(handicaps(row, board))


def _lookahead(row: BoardRow) -> str:
    """How many pending tasks it saw when it chose the next."""
    if row.cell.needs["offline"]:
        return "offline"
    allowed = next((one["config"]["lookahead"] for one in row.records.values()), "")
    return str(allowed) if row.cell.needs["reorders"] and allowed != 1 else "none"


def _overall_rows(boards: Sequence[Board], compared: HeadToHead, where: Row) -> Iterator[Row]:
    standing, mean_ranks = compared.by_score, _mean_ranks(compared)

    def place(title: str) -> tuple[int, float]:
        return KINDS.index(standing.rows[title].kind), -standing.scores.get(title, -1)

    for title in sorted(standing.rows, key=place):
        row, whole = standing.rows[title], compared.field.get(title, [])
        own = [(one, board) for board in boards for one in board.rows if one.title == title]
        scored = sum(one.is_comparable for one, _ in own)
        lacking = [] if whole else [f"scored on {scored} of {len(boards)} benchmarks"]
        statuses = Counter(one.status for one, _ in own if one.status != FINISHED)
        lacking += (f"{status} on {count}" for status, count in statuses.items())
        lacking += dict.fromkeys(fact for pair in own for fact in handicaps(*pair))
        lacking += notes.training_notes([one for one, _ in own])
        left_out = [f"{fact} on {b.benchmark}" for one, b in own for fact in frontier_notes(one)]
        area = Jackknifed.mean_of([one.area for one in whole]) if whole else Jackknifed()
        means = "balanced_accuracy", "dp_gap_corrected", "positive_rate", row.criterion.corrected
        yield {
            "strategy": title,
            "kind": row.kind,
            "rank": standing.rank(title),
            "benchmarks": scored,
            **with_interval(SCORE, _mean_of(whole, SCORE), 0),
            "mean_rank": mean_ranks.get(title, np.nan),
            "predicts_from": row.predicts_from,
            "beaten": bool(standing.beaten_by(title)),
            "incomplete": any(_is_incomplete(*pair) for pair in own),
            "note": "; ".join([*lacking, *standing.notes(title)]),
            **where,
            **_by_area(title, area, compared.by_area, [*lacking, *left_out]),
            **{name: _mean_of(whole, name).ends[0] for name in means},
            "warning": notes.warnings_over({board.benchmark: one for one, board in own}),
            "criterion": row.criterion.name,
            CHANCE: fmean(one.search.chance() for one in whole) if whole else np.nan,
            "doubts": notes.doubts_on(boards),
            "state_bytes": peak_of([one.state_bytes for one, _ in own if one.records]),
            **_scenario(row),
            **with_interval(FORGETTING, _mean_of(whole, FORGETTING)),
            **with_interval(PLAIN_FORGETTING, _mean_of(whole, PLAIN_FORGETTING)),
            "train_seconds": _mean_of(whole, "train_seconds").ends[0],
        }


def _mean_of(rows: Sequence[BoardRow], name: str) -> Estimate:
    """Undefined unless every board has it."""
    estimates = [row.estimates.get(name, UNDEFINED) for row in rows]
    return mean_of_independent(estimates) if rows else UNDEFINED


def _mean_ranks(compared: HeadToHead) -> dict[str, float]:
    """Among those of its kind that ran everywhere, so that every board ranks the same field."""
    standing, means = compared.by_score, dict[str, float]()
    for kind in KINDS:
        ranked = (title for title in standing.of_kind(kind) if standing.rank(title))
        scores = pd.DataFrame({t: [one.score.value for one in compared.field[t]] for t in ranked})
        means |= scores.rank(axis=1, ascending=False).mean().to_dict()
    return means
