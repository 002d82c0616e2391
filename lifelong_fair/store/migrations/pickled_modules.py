"""The modules that version 1 of a pickled `FairClassifier` names, and that no longer exist.

`pickle` imports them before any code of ours sees the data, so only an import hook can answer.
"""

from functools import cache
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_GONE = (
    *("contract", "engine", "estimator", "ingest", "objectives"),
    *("strategies.common.audit", "strategies.faruli.retention"),
    *("strategies.corrections.scorers", "strategies.scikit_learn.estimators"),
)
# What is not public, and is only held until it is migrated.
_HELD = (
    *("Course", "Features", "Calibration", "Twin", "Trainee", "Workshop", "Curves", "Blueprint"),
    *("Recipe", "Audit", "RetainedSet", "_InColumns", "estimator_from"),
)


class PickledModules(MetaPathFinder, Loader):
    """It is asked last, so a module that exists always wins."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if not any(f"{name}.".startswith(f"lifelong_fair.{gone}.") for gone in _GONE):
            return None
        return ModuleSpec(name, self, is_package=name.count(".") == 1)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _pickled


def is_gone(value: object) -> bool:
    """Whether it was unpickled from a class that no longer exists."""
    return isinstance(value, _holder())


def _pickled(name: str) -> Any:
    """A plug-in may hold anything public, and the objective."""
    if name in _HELD:
        return _holder()
    if name.startswith("__"):
        raise AttributeError(name)
    is_objective = name in ("Binary", "Classes")
    return getattr(import_module("lifelong_fair" + ".metrics.classes" * is_objective), name)


@cache
def _holder() -> type:
    from torch import nn  # Late, since `import lifelong_fair` imports this file.

    class Gone(nn.Module):
        def __setstate__(self, state: dict[str, Any]) -> None:
            vars(self).update(state)

    return Gone
