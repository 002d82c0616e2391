"""The modules that version 1 of a pickled `FairClassifier` names, and that no longer exist.

`pickle` imports them before any code of ours sees the data, so only an import hook can answer.
"""

from functools import cache, partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_GONE = (
    *("contract", "engine", "estimator", "ingest", "objectives"),
    *("strategies.common.audit", "strategies.faruli.retention"),
    "strategies.scikit_learn.estimators",
)


class PickledModules(MetaPathFinder, Loader):
    """It is asked last, so a module that exists always wins."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if not any(f"{name}.".startswith(f"lifelong_fair.{gone}.") for gone in _GONE):
            return None
        return ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_pickled, module.__name__)


def is_gone(value: object) -> bool:
    """Whether it was unpickled from a class that no longer exists."""
    return isinstance(value, _holder())


def _pickled(module: str, name: str) -> Any:
    """A public name is what it is today. Any other only holds its attributes, to be migrated."""
    if name.startswith("__"):
        raise AttributeError(name)
    if module.startswith("lifelong_fair.strategies."):
        return _holder()  # Its Audit is not the public one.
    return getattr(import_module("lifelong_fair"), name, _holder())


@cache
def _holder() -> type:
    from torch import nn  # Late, since `import lifelong_fair` imports this file.

    class Gone(nn.Module):
        def __setstate__(self, state: dict[str, Any]) -> None:
            vars(self).update(state)

    return Gone
