"""``leaderboard.md`` and ``leaderboard.tex``."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import pandas as pd

from lifelong_fair.metrics.estimates import SCORE
from lifelong_fair.ranking.tables import Tables
from lifelong_fair.report.display import KEY, cell_text, overall_view, views
from lifelong_fair.reporting.markup import latex_text, markdown_table, markdown_text


def markdown(tables: Tables) -> str:
    parts = ["# Leaderboard", KEY.format(budget=tables.table["budget"].iloc[0])]
    for track, shown in groupby(views(tables), lambda view: view.track):
        parts.append(f"## {track.capitalize()}")
        for view in shown:
            parts += filter(None, [f"### {markdown_text(view.title)}", view.remark])
            for heading, rows in view.sections():
                cells = [[cell_text(row, column) for column in view.columns] for row in rows]
                table = pd.DataFrame(cells, columns=[column.heading for column in view.columns])
                parts += [f"**{heading}**", markdown_table(table)]
    return "\n\n".join(parts) + "\n"


def latex(tables: Tables) -> str:
    """A table per track. It needs no package."""
    return "\n\n".join("\n".join(_table(tables, t)) for t in tables.table["track"].unique()) + "\n"


def _table(tables: Tables, track: str) -> Iterator[str]:
    rows = tables.table[tables.table["track"] == track]
    cells = {(row["strategy"], row["benchmark"]): row for row in rows.to_dict("records")}
    benchmarks = list(rows["benchmark"].unique())
    noisy = set(rows.loc[rows["gap_is_noisy"], "benchmark"])
    size = r"\scriptsize\setlength{\tabcolsep}{2pt}" if len(benchmarks) > 2 else r"\small"
    summary = ["mean", "mean rank"] if len(benchmarks) > 1 else []
    header = [
        "strategy",
        "predicts from",
        *(name + "*" * (name in noisy) for name in benchmarks),
        *summary,
    ]
    yield from (r"\begin{table}", rf"\centering{size}\renewcommand{{\arraystretch}}{{1.25}}")
    yield (
        rf"\caption{{Fair accuracy at a budget of {rows['budget'].iloc[0]:g}, {latex_text(track)}, "
        r"with its 95\% interval. $\dagger$: an upper bound that is beaten. "
        r"$\ddagger$: fewer seeds or settings than others, or failed runs. *: a noisy gap.}"
    )
    yield from (rf"\begin{{tabular}}{{ll{'r' * (len(header) - 2)}}}", r"\hline")
    yield " & ".join(map(latex_text, header)) + r" \\"
    for heading, section in overall_view(tables, track).sections():
        yield from (r"\hline", rf"\multicolumn{{{len(header)}}}{{l}}{{\emph{{{heading}}}}} \\")
        for row in section:
            line = [latex_text(row["strategy"]), row["predicts_from"]]
            line += (_score(cells.get((row["strategy"], name))) for name in benchmarks)
            if summary:
                line += [
                    _score(row),
                    "--" if pd.isna(row["mean_rank"]) else f"{row['mean_rank']:.2f}",
                ]
            yield " & ".join(line) + r" \\"
    yield from (r"\hline", r"\end{tabular}", r"\end{table}")


def _score(row: dict[str, Any] | None) -> str:
    if row is None or not row.get("comparable", True) or pd.isna(row[SCORE]):
        return str(row.get("status", "--")) if row else "--"
    below, above = row[SCORE] - row[f"{SCORE}_low"], row[f"{SCORE}_high"] - row[SCORE]
    spread = "" if pd.isna(below) else f"_{{-{abs(below):.3f}}}^{{+{abs(above):.3f}}}"
    marks = r"\dagger" * row["beaten"] + r"\ddagger" * row["incomplete"]
    return f"${row[SCORE]:.3f}{spread}{marks}$"
