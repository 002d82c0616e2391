"""What a fitted classifier is pickled as: plain values, tensors and the user's own objects."""

import json
from dataclasses import asdict
from functools import partial
from operator import attrgetter
from typing import Any

from lifelong_fair.config import Choice, Settings
from lifelong_fair.data.encoding import Encoding
from lifelong_fair.data.late_labels import Met
from lifelong_fair.deploy.classifier.fitted import Fitted, untrained
from lifelong_fair.deploy.classifier.inputs import Features
from lifelong_fair.deploy.classifier.probabilities import Calibration, Twin
from lifelong_fair.options import given_options, instantiate
from lifelong_fair.readers.recipe import Recipe
from lifelong_fair.registry import has_built_in_code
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
        "name": fitted.name,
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
    choice = Choice(state["strategy"], state["given_options"])
    if state["options"] and "whole" not in state["trainee"]:
        choice = _as_it_was_fitted(choice, state["options"])
    rebuilt = partial(_restored_trainee, choice, Schema(**state["schema"]), settings)
    twin = state["twin"] and Twin(rebuilt(state["twin"]["trainee"]), unpack(state["twin"]["held"]))
    fitted = Fitted(
        *(state["name"], choice, state["options"], rebuilt(state["trainee"]), twin, state["tasks"]),
        met={task: Met(*noted) for task, noted in state["met"].items()},
        calibration=state["calibration"] and Calibration(**state["calibration"]),
        why_closed=state["why_closed"],
    )
    if not fitted.needs.resumable:
        fitted.why_closed = f"{fitted.name} loses what learning needs when it is copied."
    recipe, encoding = Recipe(**read["recipe"]), Encoding.from_json(read["encoding"])
    return fitted, Features(read["names"], recipe, encoding)


def _as_it_was_fitted(choice: Choice, options: dict[str, Any]) -> Choice:
    """A default may have changed since."""
    today = Method.of(choice, 0).strategy
    then = with_earlier_defaults(today, options, is_same_code=False)
    return choice if then is today else Choice(type(then), given_options(then))


def _stored_trainee(trainee: Trainee) -> dict[str, Any]:
    """A built-in's classes may change, so only its state is kept. The user's own are kept whole."""
    progress = {"learned": trainee.learned, "steps": trainee.steps, "notes": pack(trainee.notes)}
    copy = copy_of(trainee.strategy)
    if not any(map(has_built_in_code, copy.modules())):
        return progress | {"whole": copy}
    state = trainee.state(strict=False)
    lost = [path for path in state["lost"] if path.rpartition(".")[0] not in state["lost"]]
    objects = {path: attrgetter(path)(copy) for path in lost}
    return progress | {"state": state | {"lost": []}, "objects": objects}


def _restored_trainee(
    choice: Choice, schema: Schema, settings: Settings, kept: dict[str, Any]
) -> Trainee:
    if "whole" in kept:
        trainee = Trainee(kept["whole"], schema, settings)
        trainee.learned, trainee.steps = list(kept["learned"]), kept["steps"]
    else:
        trainee = untrained(choice, schema, settings)
        trainee.take_up(kept["state"], kept["learned"], kept["steps"], kept["objects"])
    trainee.notes = unpack(kept["notes"])
    return trainee
