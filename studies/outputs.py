"""The files that a study writes: tables, figures and ``report.md``."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from lifelong_fair.boards.report.chart_files import is_our_figure
from lifelong_fair.safe_writes import Marks, never, opening_with, replace_all
from lifelong_fair.store.table_files import first_columns, table_bytes
from lifelong_fair.tracking.plotting import FIGURE_KINDS, figure_files

REPORT_FILE = "report.md"


@dataclass(frozen=True)
class Outputs:
    """`tables` has the first columns of each, by its name. `heading` starts the report."""

    tables: Mapping[str, str]
    figures: Sequence[str]
    heading: str

    def marks(self, out: Path) -> Marks:
        tables = {out / f"{name}.csv": first_columns(one) for name, one in self.tables.items()}
        # Anyone may have a figure1.png from matplotlib. Ours is never without the first table.
        mark = is_our_figure if next(iter(tables)).exists() else never
        figures = {out / f"{name}.{kind}": mark for name in self.figures for kind in FIGURE_KINDS}
        report = opening_with(re.escape(f"{self.heading}\n").encode())
        return {**tables, **figures, out / REPORT_FILE: report}

    def write(
        self,
        out: Path,
        tables: Mapping[str, pd.DataFrame],
        figures: Mapping[str, Figure],
        report: str,
    ) -> None:
        paths = {name: out / f"{name}.csv" for name in self.tables}
        contents = {path: table_bytes(tables[name], path) for name, path in paths.items()}
        for name in self.figures:
            contents |= figure_files(figures[name], out / name)
        replace_all(self.marks(out), contents | {out / REPORT_FILE: report.encode()})
