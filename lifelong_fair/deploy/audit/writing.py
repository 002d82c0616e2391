"""``lifelong-fair audit``: its page and its table."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from lifelong_fair import __version__
from lifelong_fair.deploy.audit import findings
from lifelong_fair.deploy.audit.measuring import THEN, Measured, measure, of_counts, table_of
from lifelong_fair.deploy.model import Model, load
from lifelong_fair.errors import ConfigError, listed, log
from lifelong_fair.markup import templates
from lifelong_fair.readers.files.opening import Data
from lifelong_fair.safe_writes import Marks, opening_with, replace_all, require_ours
from lifelong_fair.store.table_files import first_columns, table_bytes, tables_in

PAGE_FILE, TABLE_FILE = "audit.html", "audit.csv"
_PAGE_OPENING = rb"(?s)\s*<!doctype html>.*default-src 'none'; img-src data:.*<title>Audit of "


@dataclass(frozen=True, eq=False)
class Audit:
    """What a model decides on some files.

    Attributes
    ----------
    table : DataFrame
        The content of ``audit.csv``: a row for each task and group.
    outcome : str
        Says which outcome the rates and flags are about.
    findings : dict
        The page's sentences, by heading: what is flagged, has changed, and could not be measured.
    page : Path or None
    """

    table: pd.DataFrame = field(repr=False)
    outcome: str
    findings: dict[str, list[str]]
    page: Path | None


def audit(
    model: Model | str | Path,
    data: Data,
    *,
    out: str | Path | None = None,
    favourable: object = None,
    **reading: Any,
) -> Audit:
    """Measure a saved model on every row of `data`, whose tasks may be old or new.

    Parameters
    ----------
    model
        A run's folder or an exported model's, or what `load` gave.
    out
        The folder for ``audit.html`` and ``audit.csv``. Without it, nothing is written.
    favourable
        The label's value that people want, in place of the run's.
    **reading
        The keywords of `Model.predict`.
    """
    if out is not None:
        _refuse_among_the_data(Path(out), data)
        require_ours(_marks(Path(out)), tables_in(data))
    model = model if isinstance(model, Model) else load(model)
    measured = measure(model, data, favourable, reading)
    for notice in measured.notices:
        log.warning(notice)
    table, page = table_of(measured), None if out is None else Path(out, PAGE_FILE)
    found = Audit(table, findings.outcome_of(measured), findings.findings_of(measured, table), page)
    if page:
        text, csv = _page(found, measured, model.saved.header), page.with_name(TABLE_FILE)
        replace_all(_marks(page.parent), {csv: table_bytes(table, csv), page: text.encode()})
    return found


def _marks(out: Path) -> Marks:
    return {
        out / TABLE_FILE: first_columns("task,group,standing,(favourable,)?rows,"),
        out / PAGE_FILE: opening_with(_PAGE_OPENING),
    }


def _refuse_among_the_data(out: Path, data: Data) -> None:
    """The next audit would read this one's table."""
    if not isinstance(data, str | Path):
        return
    table, data = (out / TABLE_FILE).resolve(), Path(data).expanduser().resolve()
    if data == table.parent or table.match(str(data)):
        raise ConfigError(f"{out / TABLE_FILE} would be one of the data's files. Change --out.")


def _page(found: Audit, measured: Measured, header: dict[str, Any]) -> str:
    objective, everyone = measured.objective, {}
    if objective.has_classes:
        sums = of_counts(measured.tally.sum(axis=1, keepdims=True), objective.favourable)
        by_task = pd.DataFrame({name: v[:, 0] for name, v in sums.items()}, measured.tasks)
        everyone = by_task.to_dict("index")
    by_name = found.table.groupby("task", sort=False)
    return (
        templates("lifelong_fair.deploy.audit", ".")
        .get_template("page.html")
        .render(
            audit=found,
            tasks=[(task, rows.to_dict("records"), everyone.get(task)) for task, rows in by_name],
            columns=set(found.table),
            objective=objective,
            strategy=header["strategy"].rpartition(":")[2],
            run=header["run_id"][:10],
            sees_group=header["sees_group"],
            rows=int(measured.rows.sum()),
            sensitive=listed(measured.recipe.roles["sensitive"]),
            sources=listed(measured.sources, 12),
            notices=measured.notices,
            made=f"{date.today():%Y-%m-%d} by lifelong_fair {__version__}",
            then=THEN,
            known=pd.notna,
            percent=findings.percent,
            ratio=findings.ratio_text,
        )
    )
