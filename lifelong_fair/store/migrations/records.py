"""Takes a stored record, cell, archive or ledger to today's form. Each is given as it was read."""

import re
from functools import cache
from typing import Any

from lifelong_fair.readers.doubts import GROUP_COPY, NEAR_LABEL, PEOPLE, SAME_ROWS
from lifelong_fair.registry import is_built_in
from lifelong_fair.store.identity import identified
from lifelong_fair.store.lineage import earlier_tasks, unchecked_tasks
from lifelong_fair.store.migrations.reweighting import CORRECTED, reweighted
from lifelong_fair.store.migrations.sources import first_ids

Stored = dict[str, Any]
_LATER_SETTINGS = {"criterion": "demographic_parity", "approval_rate": None, "all_rows": False}
_NO_SCENARIO = {"label_delay": None, "labels_of": "all", "scored": "end", "memory": None}
_LATER_NEEDS = {"objective": False, "series": [], "pixels": True, "approval_rate": False}
# It was drawn and archived without being declared.
_SERIES = "hedge_weights"
# Before records had doubts, only these notices told of them.
_WARNINGS = {
    NEAR_LABEL: r"Warning: ['\"](.*)['\"] all but equals the label",
    GROUP_COPY: r"Warning: ['\"](.*)['\"] gives away the sensitive column",
    PEOPLE: r"Warning: [\d,]+ rows share their ['\"](.*)['\"] with another row",
    SAME_ROWS: r"Warning: [\d,]+ rows repeat all the features",
}
# A class of a script or of a function was hashed by its bytecode.
_BY_BYTECODE = re.compile("__main__|[<_]locals[>_]")
_is_built_in = cache(is_built_in)


def migrated_record(record: Stored) -> Stored:
    version = record["format_version"]
    if version < 4:
        record = _with_series(migrated_header(record), record["steps"][0]["report"])
        record = _filled(record, trained_on=None, unchecked_tasks=unchecked_tasks(record))
    if version < 5:
        record = _untried(with_scenario(record))
    # One that came from an archive lacks the figures by task that correcting takes.
    if version < 3 and "compact" not in record and (corrected := reweighted(record)) is not record:
        record = corrected | {"notices": [*record["notices"], CORRECTED]}
    return record


def migrated_archive(archive: Stored) -> Stored:
    if (version := archive["format_version"]) < 4:
        archive = archive | {
            "cells": [migrated_cell(cell, version) for cell in archive["cells"]],
            "records": {name: _compact(one, name) for name, one in archive["records"].items()},
        }
    if version < 5:
        records = {name: _untried(with_scenario(one)) for name, one in archive["records"].items()}
        archive = archive | {"records": records}
    return archive


def migrated_cell(cell: Stored, version: int) -> Stored:
    if version < 4:
        strategy = cell["candidates"][0]["run"].rsplit("-", 3)[-3]
        cell = _with_code_facts(cell, strategy, cell["options"])
        cell = _filled(cell, unsearched=0, goal=None, favourable=None)
    return cell


def migrated_ledger(projects: Stored, entity: str, project: str) -> Stored:
    """Format 1 did not say whose a project was, so it is taken for that of whoever asks."""
    return {f"{entity}/{key}" if key == project else key: one for key, one in projects.items()}


def migrated_board_row(row: Stored) -> Stored:
    """Of ``leaderboard.csv``."""
    return _filled(row, criterion=_LATER_SETTINGS["criterion"])


def migrated_header(header: Stored) -> Stored:
    """What a record, a compact one and a checkpoint share, from any format before 4."""
    header = _with_code_facts(header, header["strategy"], header["config"]["strategy"])
    header = _filled(header, implied=[], code_folders=[], favourable=None)
    header["config"] = _filled(header["config"], **_LATER_SETTINGS)
    if header["continues"]:
        header = _filled(header, inherited_steps=len(earlier_tasks(header)), learned_again=[])
    if doubts := [
        {"kind": kind, "columns": list(found.groups()), "vouched": False}
        for notice in header.get("notices", ())
        for kind, words in _WARNINGS.items()
        if (found := re.match(words, notice))
    ]:
        header = _filled(header, doubts=doubts)
    if "exported" in header:  # It has lost what its id was made from, and keeps the start of it.
        header = header | {"run_id": header["exported"]}
    return header if "run_id" in header else identified(header)


def with_scenario(header: Stored) -> Stored:
    """What a record, a compact one and a checkpoint lack in any format before 5."""
    return header | {"config": _filled(header["config"], **_NO_SCENARIO)}


def _untried(record: Stored) -> Stored:
    return _filled(record, state_bytes=None, row_scoring=None)


def _compact(record: Stored, name: str) -> Stored:
    record = _filled(record, run_id=name.rpartition("-")[2])  # The start of it.
    record = _filled(record, series={_SERIES: record[_SERIES]} if record.get(_SERIES) else {})
    return _with_series(migrated_header(record), record["series"])


def _with_series(record: Stored, reported: Stored) -> Stored:
    if _SERIES in reported and not record["needs"]["series"]:
        return record | {"needs": record["needs"] | {"series": [_SERIES]}}
    return record


def _with_code_facts(stored: Stored, strategy: str, options: Stored) -> Stored:
    if "strategy_id" not in stored:  # The hash of the source was the identity.
        source = stored["source_fingerprint"]
        version = 1 if source in first_ids() else None
        stored = stored | {"strategy_id": source, "strategy_version": version}
    is_own: bool | None = stored["strategy_version"] is not None and not _is_built_in(strategy)
    if _BY_BYTECODE.search(f"{strategy} {options.get('scorer')}"):
        is_own = None
    needs = _filled(stored["needs"], **_LATER_NEEDS)
    return _filled(stored, has_own_version=is_own) | {"needs": needs}


def _filled(stored: Stored, **lacking: Any) -> Stored:
    return stored | (lacking | stored)
