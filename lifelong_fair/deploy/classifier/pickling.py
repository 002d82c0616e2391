"""What a fitted classifier is pickled as: plain values and tensors, and no class of ours."""

import json
from dataclasses import asdict
from operator import attrgetter
from typing import Any

from lifelong_fair.config import Choice, Settings
from lifelong_fair.data.encoding import Encoding
from lifelong_fair.data.late_labels import Met
from lifelong_fair.deploy.classifier.fitted import Fitted
from lifelong_fair.deploy.classifier.inputs import Features
from lifelong_fair.deploy.classifier.probabilities import Calibration
from lifelong_fair.options import given_options, instantiate
from lifelong_fair.readers.recipe import Recipe
from lifelong_fair.runner.preparation import Method
from lifelong_fair.runner.trainee import Trainee
from lifelong_fair.store.migrations.options import with_earlier_defaults
from lifelong_fair.strategy.packing import pack, unpack
from lifelong_fair.strategy.rows import Schema
from lifelong_fair.strategy.state import copy_of

PICKLE_FORMAT = 2


def stored(fitted: Fitted, features: Features) -> dict[str, Any]:
    trainee, twin = fitted.trainee, fitted.twin
    return {
        "features": json.loads(json.dumps(asdict(features))),
        "strategy": fitted.choice.what,
        "given_options": dict(fitted.choice.options),
        "options": fitted.options,
        "schema": asdict(trainee.schema),
        "settings": trainee.settings.recorded(),
        "met": {task: tuple(fitted.met[task]) for task in fitted.tasks if task in fitted.met},
        "tasks": fitted.tasks,
        "why_closed": fitted.why_closed,
        "trainee": _stored_trainee(trainee),
        "twin": twin and {"trainee": _stored_trainee(twin.trainee), "held": pack(twin.held)},
        "calibration": fitted.calibration and asdict(fitted.calibration),
    }


def restored(state: dict[str, Any]) -> tuple[Fitted, Features]:
    settings, read = instantiate(Settings, state["settings"]), state["features"]
    choice = _as_it_was_fitted(Choice(state["strategy"], state["given_options"]), state["options"])
    fitted = Fitted(choice, Schema(**state["schema"]), settings, bool(state["twin"]))
    fitted.tasks, fitted.why_closed = state["tasks"], state["why_closed"]
    fitted.met = {task: Met(*noted) for task, noted in state["met"].items()}
    _restore_trainee(fitted.trainee, state["trainee"])
    if fitted.twin:
        _restore_trainee(fitted.twin.trainee, state["twin"]["trainee"])
        fitted.twin.held = unpack(state["twin"]["held"])
    fitted.calibration = state["calibration"] and Calibration(**state["calibration"])
    if not fitted.needs.resumable:
        fitted.why_closed = f"{fitted.name} loses what learning needs when it is copied."
    recipe, encoding = Recipe(**read["recipe"]), Encoding.from_json(read["encoding"])
    return fitted, Features(read["names"], recipe, encoding)


def _as_it_was_fitted(choice: Choice, options: dict[str, Any]) -> Choice:
    """A default may have changed since."""
    today = Method.of(choice, 0).strategy
    then = with_earlier_defaults(today, options, is_same_code=False) if options else today
    return choice if then is today else Choice(type(then), given_options(then))


def _stored_trainee(trainee: Trainee) -> dict[str, Any]:
    """What a checkpoint would lose is the user's own, and is pickled as it is."""
    state, copy = trainee.state(strict=False), copy_of(trainee.strategy)
    lost = [path for path in state["lost"] if path.rpartition(".")[0] not in state["lost"]]
    return {
        "state": state | {"lost": []},
        "objects": {path: attrgetter(path)(copy) for path in lost},
        "learned": trainee.learned,
        "steps": trainee.steps,
        "notes": pack(trainee.notes),
    }


def _restore_trainee(trainee: Trainee, kept: dict[str, Any]) -> None:
    trainee.take_up(kept["state"], kept["learned"], kept["steps"], kept["objects"])
    trainee.notes = unpack(kept["notes"])
