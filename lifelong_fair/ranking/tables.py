"""The leaderboard's three tables: by benchmark, over all of a track's, and pair by pair."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from lifelong_fair.grid.cells import FINISHED
from lifelong_fair.metrics.estimates import SCORE, Estimate, mean_of_independent
from lifelong_fair.ranking.boards import Board, Track
from lifelong_fair.ranking.comparison import difference, verdict
from lifelong_fair.ranking.entry import KINDS, UNDEFINED, Entry
from lifelong_fair.ranking.notes import Standing, handicaps, run_notes

Row = dict[str, Any]
METRICS = (
    SCORE,
    "balanced_accuracy",
    "dp_gap_corrected",
    "dp_gap",
    "dp_gap_worst_task",
    "dp_gap_pooled",
    "dp_ratio",
    "eo_gap",
    "accuracy",
    "auc",
    "probe_auc",
    "probe_auc_linear",
    "probe_auc_nonlinear",
)
SIGNED_METRICS = tuple(
    f"{kind}_{of}"
    for kind in ("forgetting", "forward_transfer")
    for of in ("balanced_accuracy", "dp_gap")
)
OVERALL = "(all)"
"""The ``benchmark`` of a comparison over a whole track."""
_PAIR = ("track", "benchmark", "strategy", "other", "verdict")


@dataclass(frozen=True)
class Tables:
    """The content of ``leaderboard.csv``, ``overall.csv`` and ``comparisons.csv``."""

    table: pd.DataFrame
    overall: pd.DataFrame
    comparisons: pd.DataFrame

    @classmethod
    def of(cls, tracks: Sequence[Track]) -> "Tables":
        rows: list[Row] = []
        overall: list[Row] = []
        pairs: list[Row] = []
        # A track's differences are made of its boards'.
        compare = cache(difference)
        for track in tracks:
            where = {"track": track.title, "labelled": str(track.protocol["labelled"])}
            for board in track.boards:
                standing, compared = _standing([board], compare)
                rows += (_row(board, entry, standing) | where for entry in board.entries)
                pairs += ({"benchmark": board.benchmark} | pair | where for pair in compared)
            standing, compared = _standing(track.boards, compare)
            overall += (row | where for row in _overall_rows(track.boards, standing))
            pairs += ({"benchmark": OVERALL} | pair | where for pair in compared)
        columns = [*_PAIR, *with_interval("difference", UNDEFINED)]
        whole = {"rank": "Int64"}
        return cls(
            pd.DataFrame(rows).astype(whole | {"kept_rows": "Int64"}),
            pd.DataFrame(overall).astype(whole),
            pd.DataFrame(pairs, columns=columns),
        )


def with_interval(name: str, estimate: Estimate, least: float = -1) -> Row:
    value, (low, high) = estimate.ends[0], np.clip(estimate.ends[1:], least, 1)
    error = np.nan if estimate.standard_error is None else estimate.standard_error
    return {name: value, f"{name}_low": low, f"{name}_high": high, f"{name}_se": error}


def _across(boards: Sequence[Board]) -> dict[str, list[Entry]]:
    """Each strategy's comparable entries."""
    found: dict[str, list[Entry]] = {e.title: [] for board in boards for e in board.entries}
    for entry in (one for board in boards for one in board.entries if one.is_comparable):
        found[entry.title].append(entry)
    return found


def _standing(
    boards: Sequence[Board], compare: Callable[[Entry, Entry], Estimate]
) -> tuple[Standing, list[Row]]:
    """Of the strategies that have a score on every one of `boards`, with their comparisons."""
    whole = {title: found for title, found in _across(boards).items() if len(found) == len(boards)}
    scores = {title: fmean(one.score.value or 0 for one in found) for title, found in whole.items()}
    pairs, verdicts = [], {}
    for one, other in permutations(whole, 2):
        estimate = mean_of_independent(list(map(compare, whole[one], whole[other])))
        verdicts[one, other] = verdict(estimate)
        pair = {"strategy": one, "other": other, "verdict": verdicts[one, other]}
        pairs.append(pair | with_interval("difference", estimate))
    entries = {entry.title: entry for board in boards for entry in board.entries}
    return Standing(entries, scores, verdicts), pairs


def _row(board: Board, entry: Entry, standing: Standing) -> Row:
    records, cell = list(entry.records.values()), entry.cell
    row = {
        "benchmark": board.benchmark,
        "strategy": entry.title,
        "seeds": len(records),
        "kind": entry.kind,
        "rank": standing.rank(entry.title),
        "status": entry.status,
        "comparable": entry.is_comparable,
    }
    for name in (*METRICS, *SIGNED_METRICS):
        row |= with_interval(name, entry.estimates.get(name, UNDEFINED), -(name in SIGNED_METRICS))
    return row | {
        "worst_task": _worst_task(records),
        "predicts_from": entry.predicts_from,
        "lookahead": _lookahead(entry),
        "train_seconds": fmean(one["train_seconds"] for one in records) if records else np.nan,
        "kept_rows": max((one["kept_rows"] for one in records), default=None),
        "settings": len(cell.candidates),
        "chosen": json.dumps({s: cell.candidates[at]["setting"] for s, at in entry.chosen.items()}),
        "beaten": bool(standing.beaten_by(entry.title)),
        "incomplete": _is_incomplete(entry, board),
        "gap_is_noisy": entry.gap_is_noisy,
        "unscored_pairs": entry.unscored_pairs,
        "note": "; ".join(
            [*run_notes(entry), *handicaps(entry, board), *standing.notes(entry.title)]
        ),
        "budget": entry.budget,
        "data_fingerprint": cell.data_fingerprint,
        "source_fingerprint": cell.source_fingerprint,
    }


def _is_incomplete(entry: Entry, board: Board) -> bool:
    return entry.status == "partial" or bool(handicaps(entry, board))


def _worst_task(records: Sequence[dict[str, Any]]) -> str:
    """The one with the largest mean gap."""
    gaps = pd.DataFrame(
        [{task: one["dp_gap"] for task, one in record["per_task"].items()} for record in records],
        dtype=float,
    ).mean()
    return str(gaps.idxmax()) if gaps.max() > 0 else ""


def _lookahead(entry: Entry) -> str:
    """How many pending tasks it saw when it chose the next."""
    if entry.cell.needs["offline"]:
        return "offline"
    allowed = next((one["config"]["lookahead"] for one in entry.records.values()), "")
    return str(allowed) if entry.cell.needs["reorders"] and allowed != 1 else "none"


def _overall_rows(boards: Sequence[Board], standing: Standing) -> Iterator[Row]:
    across = _across(boards)

    def place(title: str) -> tuple[int, float]:
        return KINDS.index(standing.entries[title].kind), -standing.scores.get(title, -1)

    for title in sorted(across, key=place):
        entry, found, is_whole = standing.entries[title], across[title], title in standing.scores
        mean = mean_of_independent([one.score for one in found]) if is_whole else UNDEFINED
        own = [(one, board) for board in boards for one in board.entries if one.title == title]
        lacking = [] if is_whole else [f"scored on {len(found)} of {len(boards)} benchmarks"]
        statuses = Counter(one.status for one, _ in own if one.status != FINISHED)
        lacking += (f"{status} on {count}" for status, count in statuses.items())
        lacking += dict.fromkeys(fact for pair in own for fact in handicaps(*pair))
        yield {
            "strategy": title,
            "kind": entry.kind,
            "rank": standing.rank(title),
            "benchmarks": len(found),
            **with_interval(SCORE, mean, 0),
            "mean_rank": _mean_rank(title, across, standing),
            "predicts_from": entry.predicts_from,
            "beaten": bool(standing.beaten_by(title)),
            "incomplete": any(_is_incomplete(*pair) for pair in own),
            "note": "; ".join([*lacking, *standing.notes(title)]),
        }


def _mean_rank(title: str, across: dict[str, list[Entry]], standing: Standing) -> float:
    """Among those of its kind that ran everywhere, so that every board ranks the same field."""
    if standing.rank(title) is None:
        return np.nan
    field = standing.of_kind(standing.entries[title].kind)
    scores = pd.DataFrame({name: [one.score.value for one in across[name]] for name in field})
    return float(scores.rank(axis=1, ascending=False)[title].mean())
