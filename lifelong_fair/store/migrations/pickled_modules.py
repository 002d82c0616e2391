"""The modules that version 1 of a pickled `FairClassifier` names, and that no longer exist.

`pickle` imports them before any code of ours sees the data, so only an import hook can answer.
"""

from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_GONE = ("contract", "engine", "estimator", "ingest", "objectives")
_NOW_IN = {
    "Binary": "metrics.classes",
    "Classes": "metrics.classes",
    "Recipe": "readers.recipe",
    "Blueprint": "strategy.state",
    "Trainee": "runner.trainee",
    "Course": "deploy.classifier.course",
    "Features": "deploy.classifier.inputs",
    "Calibration": "deploy.classifier.probabilities",
    "Twin": "deploy.classifier.probabilities",
}


class PickledModules(MetaPathFinder, Loader):
    """It is asked last, so a module that exists always wins."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        parts = name.split(".")
        if parts[0] != "lifelong_fair" or len(parts) < 2 or parts[1] not in _GONE:
            return None
        return ModuleSpec(name, self, is_package=len(parts) == 2)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _pickled


def _pickled(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    if name in ("Workshop", "Curves"):
        return type("Gone", (), {"__reduce__": lambda _: (dict, ())})
    home = f"lifelong_fair.{_NOW_IN[name]}" if name in _NOW_IN else "lifelong_fair"
    return getattr(import_module(home), name)
