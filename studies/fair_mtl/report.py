"""``report.md``: the study's tables for reading."""

from collections.abc import Iterator

import pandas as pd

from lifelong_fair.markup import markdown_table

from .methods import Grid

HEADING = "# Fair multitask learning: Oneto et al., reproduced"
_SELECTIONS = {
    "two_step": "Settings chosen in the paper's two steps",
    "error": "Settings chosen by error alone",
}
_KEY = """\
Each cell is a mean ± standard deviation over {grid.repetitions} repetition(s), with settings \
chosen by {grid.folds}-fold cross-validation.

- ERR: mean absolute error, in percent of the label's range.
- FAIR: the paper's difference of demographic parity, within each task.
- shuffled: FAIR with the groups shuffled, which is what sampling noise alone gives.
- mean gap: the groups' difference in mean prediction, less its noise, in percent of the range.
- constant: the repetitions in which every row of a task got the same prediction.

The paper's method (its M4) is `MTL hard`, and `MTL soft` is its relaxed form. The two-step choice \
leans to the largest λ that it may take, so its figures depend on the grid more than those chosen \
by error do."""


def markdown(
    grid: Grid, tables: dict[str, pd.DataFrame], left_out: list[str], figures: list[str]
) -> str:
    parts = [HEADING, _KEY.format(grid=grid)]
    parts += [f"Left out: {reason}" for reason in left_out]
    parts += [f"![Figure {number}]({name})" for number, name in enumerate(figures, start=1)]
    for selection, title in _SELECTIONS.items():
        chosen = {name: t[t["selection"] == selection] for name, t in tables.items()}
        parts += [f"## {title}", *_sections(chosen)]
    return "\n\n".join(parts) + "\n"


def _sections(tables: dict[str, pd.DataFrame]) -> Iterator[str]:
    for number in (1, 2):
        yield f"### Table {number}"
        yield markdown_table(readable(tables[f"table{number}"]))
    yield "### The paper's claims"
    yield (
        "Each counts the cases (same and new tasks, group in and out) by their paired difference. "
        "Where the first method is a constant there is nothing to compare."
    )
    claims = tables["claims"]
    counts = claims.groupby(["benchmark", "claim"], sort=False)["verdict"].value_counts().unstack()
    counts = (
        counts.reindex(columns=["holds", "within noise", "reversed", "constant"])
        .fillna(0)
        .astype(int)
    )
    yield markdown_table(counts.reset_index())
    yield "### Theorem 1"
    yield (
        "On unit-norm inputs, labels in [-1, 1] and |A| = 1, at 95% confidence. `risk` is the "
        "squared error, and `unfairness` is |A^T c|^2. As the theorem has it, the heads are "
        "refitted with no intercept, so this risk is not that of the tables' models. A constant "
        "model has no A, and no row."
    )
    bounds = tables["bounds"].drop(columns="selection")
    yield markdown_table(bounds.map(lambda v: f"{v:.3g}" if isinstance(v, float) else v))


def readable(table: pd.DataFrame) -> pd.DataFrame:
    def spread(name: str, digits: int) -> list[str]:
        return [
            "" if pd.isna(mean) else f"{mean:.{digits}f} ± {sd:.{digits}f}".removesuffix(" ± nan")
            for mean, sd in zip(table[name], table[f"{name}_sd"], strict=True)
        ]

    columns = {
        "ERR": spread("err", 2),
        "paper's ERR": spread("paper_err", 2),
        "FAIR": spread("fair", 4),
        "shuffled": table["fair_shuffled"].map("{:.4f}".format),
        "paper's FAIR": spread("paper_fair", 3),
        "mean gap": table["mean_gap"].map("{:.2f}".format),
        "constant": table["constant"],
    }
    case = table[["benchmark", "tasks", "group_input", "method"]]
    return case.rename(columns={"group_input": "group"}).assign(**columns)
