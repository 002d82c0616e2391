"""``report.md``: the study's tables for reading."""

from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from lifelong_fair.boards.ranking.columns import OVERALL
from lifelong_fair.boards.ranking.noise_tests import BETTER, WORSE
from lifelong_fair.markup import markdown_table

from .paper import LAW_SCHOOL, LAW_SCHOOL_ORDER, METRICS

HEADING = "# FaRULi's claims, tested"
_KEY = """\
Each method runs with one setting, so that the four orders differ in no option. Figures are on \
test rows, as means over tasks weighted by their rows. `accuracy` and `dp_gap` are the \
supplement's plain accuracy and statistical parity; `constant` shows what those two are worth. \
`fair_mtl` stands for its FaMTL, and `adversarial_debiasing` for its FaDL. The method is partly \
our reconstruction, so a claim that fails here may yet hold for the authors' code."""
_CLAIMS = """\
Each row is FaRULi less its rival, paired by seed, with a 95% interval; the verdict is on FaRULi. \
Only the rows with a `claim` are asserted by the supplement, whose 0.6% and 2.4% we read as \
points. There is no allowance for the number of rows. "all" is the mean over the streams, \
leaving out any that `--shifting` added."""
_REORDERING = """\
FaRULi less the same method in the given order, on each stream. A star marks an interval that \
excludes 0."""


def markdown(tables: Mapping[str, pd.DataFrame], figures: Iterable[str]) -> str:
    parts = [HEADING, _KEY, "## The claims", _CLAIMS]
    parts += [markdown_table(readable_claims(tables["claims"]))]
    parts += ["## Where re-ordering pays", _REORDERING]
    parts += [markdown_table(readable_reordering(tables["reordering"])), *_law_school(tables)]
    parts += ["## Figures", *(f"![{name}]({name}.png)" for name in figures)]
    results = tables["results"]
    shown = {name: _with_interval(results, name, ".3f") for name in METRICS}
    parts += [
        "## Final models",
        markdown_table(results[["benchmark", "method", "seeds"]].assign(**shown)),
    ]
    return "\n\n".join(parts) + "\n"


def readable_claims(claims: pd.DataFrame) -> pd.DataFrame:
    where = {True: " (inside)", False: " (outside)"}
    sizes = zip(claims["claimed"], claims["claimed_is_inside"], strict=True)
    return claims[["benchmark", "rival", "metric", "verdict"]].assign(
        benchmark=claims["benchmark"].replace({OVERALL: "all"}),
        difference=_with_interval(claims, "difference", "+.3f"),
        claim=claims["claim"],
        size=["" if pd.isna(s) else f"{s:+.3f}{where.get(inside, '')}" for s, inside in sizes],
    )


def readable_reordering(table: pd.DataFrame) -> pd.DataFrame:
    stars = table["verdict"].isin([BETTER, WORSE]).map({True: " *", False: ""})
    table = table.assign(text=_with_interval(table, "difference", "+.3f") + stars)
    wide = table.pivot(index="benchmark", columns="metric", values="text")
    return wide.loc[table["benchmark"].unique(), list(METRICS)].reset_index()


def _with_interval(table: pd.DataFrame, name: str, style: str) -> list[str]:
    parts = zip(table[name], table[f"{name}_low"], table[f"{name}_high"], strict=True)
    return [
        ""
        if pd.isna(value)
        else f"{value:{style}}" + f" ({low:{style}} to {high:{style}})" * pd.notna(low)
        for value, low, high in parts
    ]


def _law_school(tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    orders, distances = (
        t[t["benchmark"] == LAW_SCHOOL] for t in (tables["orders"], tables["distances"])
    )
    if orders.empty:
        return
    yield "## The order on Law School"
    yield (
        f"The supplement's is, by our reading, tiers {', '.join(LAW_SCHOOL_ORDER)}. `agreement` is "
        "Kendall's tau with it: 1 for the same order, and 0 on average for a random one."
    )
    yield markdown_table(orders.drop(columns="benchmark").round(2))
    yield "Each tier's divergence from the labelled one, and how often it was chosen first:"
    yield markdown_table(distances.drop(columns="benchmark").round(3))
