"""A trained model less the rows that it kept, to give to someone else."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from lifelong_fair.contract.packing import pack, unpack
from lifelong_fair.contract.rows import Rows
from lifelong_fair.engine.trainee import Trainee
from lifelong_fair.errors import StrategyError, TrainingError, listed
from lifelong_fair.store.checkpoint import Checkpoint
from lifelong_fair.store.identity import run_id
from lifelong_fair.store.lineage import WHEN_LEARNED

_TRIAL_ROWS = 256
_PARTS = "tensors", "attributes"


def without_rows(trained: Trainee, blank: Trainee) -> dict[str, Any]:
    """The state that is known to hold no rows. `blank` is untrained, and takes it up.

    What is kept is picked, so that rows in a form that nothing here knows are left out too.
    """
    state = trained.state()
    whole = {path: unpack(value) for part in _PARTS for path, value in state[part].items()}
    kept = trained.strategy._row_free(whole)
    state |= {part: {p: pack(kept[p]) for p in state[part] if p in kept} for part in _PARTS}
    blank.take_up(state, trained.learned, trained.steps)
    if not _predict_alike(trained, blank):
        left_out = [path for path in whole if path not in kept]
        raise StrategyError(
            f"{type(trained.strategy).__name__} predicts differently without what may be rows: "
            f"{listed(left_out, 8)}. Declare those that hold none, as in "
            "Needs(weights=('threshold',)). One that predicts from kept rows cannot be exported."
        )
    return state


def _predict_alike(trained: Trainee, stripped: Trainee) -> bool:
    """On made-up rows of every task."""
    schema, generator = trained.schema, torch.Generator().manual_seed(0)
    task = torch.tensor(trained.learned).repeat(-(-_TRIAL_ROWS // len(trained.learned)))
    draw = torch.rand if schema.image_shape else torch.randn
    x = draw(len(task), schema.n_features, generator=generator)
    group = torch.randint(schema.n_groups, task.shape, generator=generator)
    rows = Rows(x, torch.full(task.shape, torch.nan), group, task)
    expected = trained.predict(rows)[0]
    try:
        return torch.equal(expected, stripped.predict(rows)[0])
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError, TrainingError):
        return False


def handed_over(saved: Checkpoint, state: Mapping[str, Any]) -> Checkpoint:
    """With that `state`. Notices, reports and an ordering hook's notes can all quote rows."""
    config, name = saved.header["config"], saved.header.get("exported") or run_id(saved.header)[:10]
    config = config | {"benchmark": {"name": config["benchmark"]["name"]}}
    header: dict[str, Any] = saved.header | {
        "config": config,
        "implied": [],
        "notices": [],
        "exported": name,
    }
    steps = _without_later_tallies(saved.steps)
    return replace(saved, header=header, steps=steps, strategy_state=dict(state), ordering_notes={})


def _without_later_tallies(steps: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """An audit needs only a task's first. The difference of two could show one person's label."""
    met: set[str] = set()
    kept = []
    for step in steps:
        noted = {
            task: {key: one[key] for key in ("tally", "labels") if key in one}
            for task, one in step.get(WHEN_LEARNED, {}).items()
        }
        noted |= {task: {"labels": bool(noted[task]["labels"])} for task in met & noted.keys()}
        kept.append({"tasks": step["tasks"], WHEN_LEARNED: noted})
        met.update(step["tasks"])
    return kept
