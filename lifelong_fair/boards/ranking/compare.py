"""``lifelong-fair compare``: two rows of a leaderboard, on any metric."""

import math
from collections.abc import Iterator
from itertools import combinations, product
from pathlib import Path
from statistics import fmean

import pandas as pd

from lifelong_fair.boards.ranking import columns, noise_tests
from lifelong_fair.boards.ranking.board_folder import earlier_parts, read_tracks
from lifelong_fair.boards.ranking.columns import (
    HIGHER,
    LOWER,
    NEITHER,
    OVERALL,
    Row,
    part_label,
    with_interval,
)
from lifelong_fair.boards.ranking.named_rows import Side, meetings, sides_named, why_apart
from lifelong_fair.boards.ranking.noise_tests import BETTER, NOISE, UNTESTED, WORSE, Tested, p_text
from lifelong_fair.boards.ranking.notes import frontier_notes, run_notes
from lifelong_fair.boards.ranking.row import BLIND, BoardRow
from lifelong_fair.boards.ranking.sorting import PartTitles
from lifelong_fair.boards.ranking.standings import on_every
from lifelong_fair.errors import ConfigError, listed, unknown
from lifelong_fair.machine import holding_many_records
from lifelong_fair.metrics.criteria import Criterion
from lifelong_fair.metrics.frontier_area import AREA
from lifelong_fair.metrics.intervals import KINKED, LEVEL, mean_of_independent
from lifelong_fair.store.compact import COMPACT
from lifelong_fair.store.grid_cells import Cell

_COSTS = {"train_seconds": LOWER, "kept_rows": LOWER, "state_bytes": LOWER}
_VERDICTS: dict[int, dict[str, str]] = {
    HIGHER: {},
    LOWER: {BETTER: WORSE, WORSE: BETTER},
    NEITHER: {BETTER: "higher", WORSE: "lower"},
}


def directions(criterion: Criterion) -> dict[str, int]:
    """The metrics that can be compared, each with the direction that is better."""
    figures = columns.METRICS | columns.SIGNED_METRICS | columns.gaps_of(criterion)
    figures[columns.PLAIN_FORGETTING] = LOWER
    return {AREA: HIGHER, **figures, "positive_rate": NEITHER, **_COSTS}


@holding_many_records()
def compare(
    folder: str | Path,
    a: str,
    b: str,
    *,
    metric: str = AREA,
    budget: float | None = None,
    criterion: str | None = None,
) -> pd.DataFrame:
    """Row `a` less row `b` of a leaderboard's or a grid's folder, paired by seed.

    It gives a row per track and benchmark, then for each part that the last ranking showed, and
    last for each track's mean. Nothing is written.

    Parameters
    ----------
    a, b
        The rows' names. ``NAME@4`` is the one that was run with ``--settings 4``.
    metric
        ``frontier_area``, or another numeric column of ``leaderboard.csv``.
    budget, criterion
        The default is that of the folder's last ranking, or else the one that its runs were for.
    """
    folder = Path(folder).expanduser()
    tracks = read_tracks(folder, budget, criterion)
    if metric not in (known := directions(tracks[0].boards[0].rows[0].criterion)):
        raise ConfigError(unknown("metric", metric, known))
    ones, others = sides_named(a, tracks), sides_named(b, tracks)
    parts = earlier_parts(folder)
    rows = [row for pair in meetings(ones, others) for row in _rows(*pair, metric, parts)]
    if not rows:
        raise ConfigError(why_apart(ones, others))
    table = pd.DataFrame(rows)
    if table["difference"].isna().all() and table["seeds"].any():
        raise ConfigError(f"{a} and {b} have no benchmark on which both have a {metric}.")
    return table


def _rows(one: Side, other: Side, metric: str, parts: PartTitles) -> Iterator[Row]:
    ours, theirs = one.boards, other.boards
    shared = [key for key in ours if key in theirs]
    tracks = " against ".join(dict.fromkeys([one.track.title, other.track.title]))
    by_part = {part_label(n): [key for key in shared if key[0] in own] for n, own in parts.items()}
    means = {label: keys for label, keys in by_part.items() if 1 < len(keys) < len(shared)}
    cases = [*((ours[key].benchmark, [key]) for key in shared), *means.items(), (OVERALL, shared)]
    for at, (benchmark, keys) in enumerate(cases):
        fields = [on_every([boards[key] for key in keys]) for boards in (ours, theirs)]
        ones, others = fields[0][one.title], fields[1][other.title]
        row: Row = {"track": tracks, "benchmark": benchmark}
        row |= {"strategy": one.name, "other": other.name}
        row |= {"metric": metric, "budget": ones[0].budget, **_values(ones, others, metric)}
        row |= _tested(ones, others, fields[:1] if one.track is other.track else fields, metric)
        notes = list(_notes(one.name, ones, other.name, others, metric))
        if benchmark == OVERALL and (alone := sorted(n for n, _ in ours.keys() ^ theirs.keys())):
            notes.append(f"Only one of them has a score on {listed(dict.fromkeys(alone))}.")
        row |= {"words": _words(row), "note": " ".join(notes), "criterion": ones[0].criterion.name}
        yield row | {"is_mean": at >= len(shared)}


def _values(ones: list[BoardRow], others: list[BoardRow], metric: str) -> Row:
    """On the seeds that they share, so that the difference is theirs."""
    seeds = list(map(noise_tests.shared_seeds, ones, others))

    def mean(rows: list[BoardRow]) -> float:
        paired = zip(rows, seeds, strict=True)
        return fmean(r.replicates_on(own, metric)[0] if own else math.nan for r, own in paired)

    return {"seeds": min(map(len, seeds)), "value": mean(ones), "other_value": mean(others)}


def _tested(
    ones: list[BoardRow],
    others: list[BoardRow],
    fields: list[dict[str, list[BoardRow]]],
    metric: str,
) -> Row:
    """As the leaderboard would: allowing for every pair of the tables that hold the two."""
    if metric in KINKED:
        boards = zip(ones, others, strict=True)
        estimate = mean_of_independent([noise_tests.difference(*pair, metric) for pair in boards])
        test, verdict = Tested(), noise_tests.verdict(estimate)
    else:
        rest = (pair for field in fields for pair in combinations(field.values(), 2))
        pairs = [(ones, others), *(p for p in rest if p not in ((ones, others), (others, ones)))]
        test = noise_tests.tested_together(pairs, metric)[0]
        estimate, verdict = test.difference.estimate, test.verdict
    limit = math.inf if metric in _COSTS else 1
    return {
        **with_interval("difference", estimate, -limit, limit),
        "df": test.difference.freedom,
        "p": test.difference.p,
        "p_holm": test.p_holm,
        "pairs": test.family,
        "verdict": _VERDICTS[directions(ones[0].criterion)[metric]].get(verdict, verdict),
    }


def _words(row: Row) -> str:
    one, other, verdict = row["strategy"], row["other"], row["verdict"]
    if verdict == NOISE and row["p"] < LEVEL:
        return (
            f"{one} and {other} cannot be told apart once all {row['pairs']} pairs are allowed "
            f"for. As one comparison, planned in advance, they can (p {p_text(row['p'])})"
        )
    if verdict == NOISE:
        return f"{one} and {other} cannot be told apart"
    if verdict != UNTESTED:
        return f"{one} is {verdict} than {other}, beyond noise"
    if row["seeds"] > 1:
        return f"not tested, since {row['metric']} is undefined on too many seeds"
    return f"not tested, since they share {'only one' if row['seeds'] else 'no'} seed"


def _is_same_strategy(one: Cell, other: Cell) -> bool:
    """Whatever each searched."""
    fixed = one.options.keys() & other.options.keys()
    is_same_code = one.strategy_id == other.strategy_id
    return is_same_code and all(one.options[key] == other.options[key] for key in fixed)


def _notes(
    a: str, ones: list[BoardRow], b: str, others: list[BoardRow], metric: str
) -> Iterator[str]:
    """How the two were not treated alike."""
    ours, theirs = (len(rows[0].cell.candidates) for rows in (ones, others))
    if ours != theirs:
        yield f"{a} had {ours} setting(s) and {b} {theirs}."
        if metric == AREA:
            yield f"More can only raise the area, which favours {a if ours > theirs else b}."
    for name, row in (*product([a], ones), *product([b], others)):
        facts = [*run_notes(row), *(frontier_notes(row) if metric == AREA else ())]
        if row.criterion.needs_labels:
            facts += [f"not trained for {row.criterion.name}"] * (not row.cell.goal)
            facts += ["no pair of groups is resolved"] * row.gap_is_noisy
        yield from (f"{name} on {row.cell.benchmark}: {fact}." for fact in facts)
    one, other = ones[0].cell, others[0].cell
    if ones[0].title == others[0].title and not _is_same_strategy(one, other):
        yield "Their code or their fixed options differ too."
    if [set(row.records) for row in ones] != [set(row.records) for row in others]:
        yield "Their seeds differ, so only those that both have are used."
    if ones[0].kind != others[0].kind:
        for name, row in ((a, ones[0]), (b, others[0])):
            if row.kind != BLIND:
                yield f"{name} is ranked apart ({row.kind})."
    archived = {COMPACT in record for one in (*ones, *others) for record in one.records.values()}
    if metric == "train_seconds" and len(archived) > 1:
        yield "Some of these times are from an archive, and so from another machine."
