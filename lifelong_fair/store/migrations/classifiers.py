"""Takes version 1 of a pickled `FairClassifier`, which held the library's objects, to version 2."""

import json
from typing import Any

from lifelong_fair.registry import has_built_in_code
from lifelong_fair.store.migrations.checkpoints import migrated_encoding, migrated_recipe
from lifelong_fair.store.migrations.pickled_modules import is_gone
from lifelong_fair.strategy.packing import is_packable, own_attributes, pack
from lifelong_fair.strategy.state import capture_state, is_setting


def migrated_classifier(state: dict[str, Any]) -> dict[str, Any]:
    """Of the estimator's own attributes."""
    if "format_version" in state:
        return state
    added: dict[str, Any] = {"vouch": (), "allow_drift": False}
    today: dict[str, Any] = added | state | {"format_version": 2}
    features = today.pop("_features", None)
    if (course := today.pop("_course", None)) is None:
        return today
    trainee, twin = course.trainee, course._twin
    read = json.loads(json.dumps(features, default=vars))
    read["recipe"] = migrated_recipe(read["recipe"])
    read["encoding"] = migrated_encoding(read["encoding"])
    fitted = {
        "features": read,
        "name": course.name,
        "strategy": course._choice.what,
        "given_options": dict(course._choice.options),
        "options": {},
        "schema": vars(trainee.schema),
        "settings": trainee.settings.recorded(),
        "met": course._met,
        "tasks": course.tasks,
        "why_closed": course._why_closed,
        "trainee": _trainee(trainee),
        "twin": twin and {"trainee": _trainee(twin.trainee), "held": pack(twin.held)},
        "calibration": course.calibration and _calibration(course.calibration),
    }
    fitted_with = added | state["_fitted_with"]
    return today | {"_fitted": fitted, "_fitted_with": fitted_with, "_sensitive_names": []}


def _trainee(old: Any) -> dict[str, Any]:
    """A built-in is of today's class, but was not built by it, so only its state is taken."""
    progress = {"learned": old.learned, "steps": old.steps, "notes": pack(old.notes)}
    if not any(is_gone(part) or has_built_in_code(part) for part in old.strategy.modules()):
        return progress | {"whole": old.strategy}
    built, settings = old._blueprint.modules, old._blueprint.attributes
    layers = {
        path: layer
        for path, layer in old.strategy.named_modules()
        if path not in built and path.rpartition(".")[0] in built
    }
    values = ((path, holder[name]) for path, holder, name in own_attributes(old.strategy))
    others = {
        path: value
        for path, value in values
        if not (is_packable(value) or (is_setting(value) and settings.get(path) is value))
    }
    return progress | {"state": capture_state(old.strategy), "objects": layers | others}


def _calibration(old: Any) -> dict[str, Any]:
    scaler, logistic = old._logistic
    return {
        "tasks": old._tasks,
        "shares": old._shares,
        "weights": (weights := logistic.coef_ / scaler.scale_),
        "levels": logistic.intercept_ - weights @ scaler.mean_,
    }
