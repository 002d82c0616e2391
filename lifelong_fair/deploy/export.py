"""A trained model less the rows that it kept, to give to someone else."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from lifelong_fair.data.encoding import Encoding
from lifelong_fair.data.rarity import withheld
from lifelong_fair.deploy.rare_values import RareValues, Sizes
from lifelong_fair.errors import StrategyError, TrainingError, listed
from lifelong_fair.metrics.kinds import objective_of
from lifelong_fair.readers.recipe import Recipe
from lifelong_fair.runner.evaluation import made_up_rows
from lifelong_fair.runner.trainee import Trainee
from lifelong_fair.store.checkpoint import Checkpoint
from lifelong_fair.store.lineage import CALLS, LATE, TRIAL, WHEN_LEARNED, lessons
from lifelong_fair.strategy.packing import pack, unpack
from lifelong_fair.strategy.state import EXPORT_GRID

_PARTS = "tensors", "attributes"


def without_rows(trained: Trainee, blank: Trainee) -> dict[str, Any]:
    """The state that is known to hold no rows. `blank` is untrained, and takes it up.

    What is kept is picked, so that rows in a form that nothing here knows are left out too.
    """
    state = trained.state()
    whole = {path: unpack(value) for part in _PARTS for path, value in state[part].items()}
    kept = trained.strategy.exportable_state(whole)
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
    rows = made_up_rows(trained)
    rows = replace(rows, x=(rows.x * EXPORT_GRID).round() / EXPORT_GRID)
    expected = trained.predict(rows)[0]
    try:
        return torch.equal(expected, stripped.predict(rows)[0])
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError, TrainingError):
        return False


def handed_over(saved: Checkpoint, state: Mapping[str, Any], rare: RareValues) -> Checkpoint:
    """With that `state`. Notices, reports and an ordering hook's notes can all quote rows."""
    config, name = saved.header["config"], saved.header["run_id"][:10]
    recipe, encoding = Recipe(**saved.recipe), rare.encoding(Encoding.from_json(saved.encoding))
    groups = rare.group_names(saved.header["groups"], len(recipe.roles["sensitive"]))
    recipe, tasks = rare.recipe(recipe, groups), withheld(saved.header["tasks"], rare.tasks)
    named = dict.fromkeys(saved.header.keys() & {"classes", "label_values"}, recipe.label_values)
    header: dict[str, Any] = saved.header | {
        **named,
        "config": config | {"benchmark": {"name": config["benchmark"]["name"]}},
        "implied": [],
        "notices": [],
        "exported": True,
        "run_id": name,
        "tasks": tasks,
        "groups": groups,
        "continues": None,
        "inherited_steps": 0,
        "learned_again": [],
    }
    steps = _first_tallies(saved.steps, dict(zip(saved.header["tasks"], tasks, strict=True)), rare)
    return Checkpoint(header, steps, asdict(recipe), asdict(encoding), dict(state), {})


def _first_tallies(
    steps: list[dict[str, Any]], names: Mapping[str, str], rare: RareValues
) -> list[dict[str, Any]]:
    """An audit needs only a task's first. The difference of two could show one person's label."""
    met: set[str] = set()
    kept = []
    for step in steps:
        notes = {}
        for task, noted in step.get(WHEN_LEARNED, {}).items():
            notes[names[task]] = note = {"labels": bool(noted["labels"])}
            if "tally" in noted and task not in met and names[task] == task:
                tally = np.array(noted["tally"])
                tally[list(rare.groups)] = 0
                note |= {"labels": noted["labels"], "tally": tally.tolist()}
        tasks = [names[task] for task in step["tasks"]]
        kept.append({"tasks": tasks, WHEN_LEARNED: notes, TRIAL: step.get(TRIAL)})
        if LATE in step:
            late = {names[task]: bool(labels) for task, labels in step[LATE].items()}
            kept[-1] |= {CALLS: step[CALLS], LATE: late}
        met.update(step["tasks"])
    return kept


def noted_sizes(saved: Checkpoint) -> Sizes:
    """From each task's last tally, which has most labels. Empty if one was not noted."""
    noted = lessons(saved.steps)
    own = (
        [one["tally"] for one in noted[task] if "tally" in one] for task in saved.header["tasks"]
    )
    tallies = [one[-1] for one in own if one]
    if len(tallies) < len(noted):
        return {}
    rows = objective_of(saved.header).group_rows(tally := np.array(tallies))
    sizes = {"tasks": rows.sum(axis=1), "groups": rows.sum(axis=0)}
    return sizes | (
        {"classes": tally.sum(axis=(0, 1, 3))[:-1]} if "classes" in saved.header else {}
    )
