"""Whether another processor's rounding can explain how a re-run differs from its record.

One strategy can repeat exactly on one seed and drift far on the next, so each run is tried: it is
done again on features that are nudged by far more than rounding, to see how far that moves it.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from lifelong_fair.config import RunConfig, Settings
from lifelong_fair.data.stream import Stream, build_stream
from lifelong_fair.json_values import flattened
from lifelong_fair.readers.task_table import TaskTable
from lifelong_fair.runner.devices import Devices, run_environment
from lifelong_fair.runner.execution import execute
from lifelong_fair.runner.preparation import prepare
from lifelong_fair.store.compact import compacted
from lifelong_fair.store.matrices import dense
from lifelong_fair.strategy.rows import Rows

Compact = Mapping[str, Any]
NUDGE = 1e-5
"""Of a feature's size. It is about a hundred times the rounding of 32 bits."""
_MARGIN = 10
# An archive keeps three digits of some figures, so two equal ones can be stored this far apart.
_STORED_APART = 0.0011
# A run that a nudge moves by a tenth of this may end anywhere.
_FAR = 0.1


def differences(claimed: Compact, found: Compact) -> list[str]:
    """The names of the figures that are not the same."""
    apart = (name for name, gap in _gaps(claimed, found).items() if gap > _STORED_APART)
    return [*["counts"] * bool(_rows_moved(claimed, found)), *apart]


def beyond_rounding(claimed: Compact, found: Compact, config: RunConfig) -> list[str]:
    """Those of `differences` that are over ten times what a nudge either way brings about."""
    names, gaps, rows = differences(claimed, found), _gaps(claimed, found), 0
    reach = 0.0
    # Both ways, since a row that lies on a threshold crosses it in only one.
    for nudge in (NUDGE, -NUDGE):
        if not names:
            break
        try:
            nudged = compacted(_nudged_run(config, nudge), bool(found["matrices"]))
        except Exception:
            continue  # A run that the nudge breaks does not show what rounding could explain.
        rows = max(rows, _rows_moved(found, nudged))
        reach = max(reach, *_gaps(found, nudged).values())
        explained = {name for name, gap in gaps.items() if min(gap, _FAR) <= _MARGIN * reach}
        explained |= {"counts"} if _rows_moved(claimed, found) <= _MARGIN * rows else set()
        names = [name for name in names if name not in explained]
    return names


def _rows_moved(one: Compact, other: Compact) -> int:
    parts = (np.subtract(counts, other["counts"][part]) for part, counts in one["counts"].items())
    return sum(int(np.abs(part).sum()) for part in parts) // 2


def _gaps(one: Compact, other: Compact) -> dict[str, float]:
    """The largest in each figure but the counts, relative to the figure if that is over 1."""
    ours, theirs, gaps = _figures(one), _figures(other), {}
    if one["state_bytes"] is None:  # An earlier release measured none, and a board shows none.
        theirs["state_bytes"] = None
    for name in ours | theirs:
        a, b = (np.array(figures.get(name), dtype=float) for figures in (ours, theirs))
        if a.shape != b.shape or (np.isnan(a) != np.isnan(b)).any():
            gaps[name] = np.inf
        else:
            gaps[name] = float(np.nan_to_num(abs(a - b) / np.fmax(1, abs(b))).max(initial=0))
    return gaps


def _figures(record: Compact) -> dict[str, Any]:
    tasks, step_of = record["tasks"], record["learned"]
    return {
        **record["metrics"],
        **flattened({key: record.get(key, {}) for key in ("stream", "series")}, " of "),
        **{f"matrices of {n}": dense(rows, len(tasks)) for n, rows in record["matrices"].items()},
        "kept_rows": record["kept_rows"],
        "state_bytes": record["state_bytes"],
        "order": [[at in step for at in range(len(tasks))] for step in step_of],
        "divergences": [[step.get(task) for task in tasks] for step in record["divergences"]],
    }


def _nudged_run(config: RunConfig, nudge: float) -> dict[str, Any]:
    with run_environment(config.settings.threads):
        run = prepare(config, stream_of=partial(_nudged_stream, nudge))
        return execute(run, Devices(run.settings), None, keeps_model=False).record


def _nudged_stream(nudge: float, table: TaskTable, settings: Settings) -> Stream:
    stream, generator = build_stream(table, settings), torch.Generator().manual_seed(0)

    def nudged(rows: Rows) -> Rows:
        x = rows.x
        return replace(rows, x=x + x * nudge * torch.randn(x.shape, generator=generator))

    train = {task: nudged(rows) for task, rows in stream.schedule.tasks.items()}
    held_out = {part: nudged(rows) for part, rows in stream.held_out.items()}
    return replace(stream, schedule=replace(stream.schedule, tasks=train), held_out=held_out)
