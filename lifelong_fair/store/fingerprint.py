"""What identifies a strategy's code: the version that it declares, or else a hash."""

import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from torch import Tensor, nn

from lifelong_fair.options import options_of
from lifelong_fair.registry import BUILT_IN
from lifelong_fair.store.migrations.sources import Hash, built_in_parts
from lifelong_fair.store.script_code import class_parts, function_parts, is_json
from lifelong_fair.store.source_files import file_of, import_root, sources
from lifelong_fair.strategy.base import Strategy

_LIBRARIES = ("lifelong_fair", "torch", "lightning", "avalanche", *sys.stdlib_module_names)
_MAX_DEPTH = 12


def code_facts(strategy: Strategy) -> dict[str, Any]:
    """For a record. Only ``strategy_id`` counts towards its identity.

    Both hashes cover what a config cannot: the class's code, and options that are code or objects.
    In the id, a version stands for any class that declares one; in the other, for a built-in alone.
    """
    classes = [type(one) for one in (strategy, strategy.wrapped_strategy()) if one is not None]
    objects = [value for value in strategy._given_options.values() if not is_json(value)]
    code = (classes[0], *objects, *classes[1:])
    own = (owner for cls in classes for owner in cls.__mro__ if not _is_built_in(owner))
    return {
        "strategy_version": declared_version(type(strategy)),
        "strategy_id": _hash(code, "strategy_id"),
        "source_fingerprint": _hash(code, "source_fingerprint"),
        "has_own_version": any(declared_version(owner) is not None for owner in own),
    }


def code_folders(name: str, strategy: Strategy) -> list[str]:
    """Where the user's own files lie, from which `name` and the options' import paths start."""
    found = [Path.cwd()] * (".py:" in name)
    for code in (type(strategy), *filter(inspect.isroutine, strategy._given_options.values())):
        module = sys.modules.get(code.__module__)
        if module and _is_helper(module):
            found.append(import_root(module))
    return list(dict.fromkeys(map(str, found)))


def declared_version(cls: type) -> int | None:
    """A subclass does not inherit one, since it may change anything."""
    version = vars(cls).get("version") if issubclass(cls, Strategy) else None
    return version if type(version) is int and "version" not in options_of(cls) else None


def version_notices(cls: type) -> Iterator[str]:
    if "version" in vars(cls) and declared_version(cls) is None:
        yield (
            f"{cls.__name__}.version is an option or not a whole number, so the strategy is "
            "identified by its source."
        )


def _hash(code: tuple[Any, ...], of: Hash) -> str:
    facts = (fact for one in code for fact in _facts(one, (), of))
    return hashlib.sha256(b"\0".join(facts)).hexdigest()


def _facts(value: Any, path: tuple[int, ...], of: Hash) -> Iterator[bytes]:
    """`path` holds the ids of what led here, since code may refer to itself."""
    if isinstance(value, bytes) and path:
        yield value
    elif is_json(value):
        yield repr(value).encode()
    elif nn.parameter.is_lazy(value):
        yield b"not sized yet"
    elif isinstance(value, Tensor | np.ndarray):
        array = value.detach().cpu().double().numpy() if isinstance(value, Tensor) else value
        yield hashlib.sha256(array.tobytes()).digest()
    elif id(value) not in path and len(path) < _MAX_DEPTH:
        for part in _class_parts(value, of) if inspect.isclass(value) else _parts(value):
            yield from _facts(part, (*path, id(value)), of)


def _class_parts(cls: type, of: Hash) -> Iterator[Any]:
    """A built-in's version covers all its bases; a plug-in's, those that declare none."""
    covered: set[type] = set()
    for owner in (owner for owner in cls.__mro__ if owner not in covered):
        label = f"{owner.__name__} version {(version := declared_version(owner))}"
        if version is not None and _is_built_in(owner):
            yield from built_in_parts(label, of)
            covered.update(owner.__mro__)
        elif version is not None and of == "strategy_id":
            yield label.encode()
            covered.update(base for base in owner.__mro__ if declared_version(base) is None)
        else:
            yield from _code_parts(owner)


def _parts(value: Any) -> list[Any]:
    if inspect.isfunction(value):
        return _code_parts(inspect.unwrap(value, stop=_is_of_a_script))
    if isinstance(value, staticmethod | classmethod | property):
        return [value.fget if isinstance(value, property) else value.__func__]
    if isinstance(value, nn.Module):
        return [
            repr(value),
            *dict.fromkeys(map(type, value.modules())),
            *value.state_dict().values(),
        ]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, Mapping | list | tuple):
        return list(value.items() if isinstance(value, Mapping) else value)
    return [type(value), *getattr(value, "__dict__", {}).items()]


def _code_parts(code: Any) -> list[Any]:
    """The files of a class's or a function's module, or else just its own text."""
    name = code.__module__ or "__main__"
    if name != "__main__" and is_library(name):
        return []
    module = sys.modules.get(name)
    if module and file_of(module) and name != "__main__" and "<" not in code.__qualname__:
        return sources(module)
    parts = list(class_parts(code) if inspect.isclass(code) else function_parts(code))
    helpers = [source for part in parts if _is_helper(part) for source in sources(part)]
    return [*(part for part in parts if not isinstance(part, ModuleType)), *helpers]


def _is_of_a_script(decorated: Any) -> bool:
    return bool(getattr(decorated, "__globals__", {}).get("__name__") == "__main__")


def _is_built_in(cls: type) -> bool:
    return cls.__module__.startswith(BUILT_IN)


def _is_helper(value: Any) -> bool:
    """A module of the user's own, and not an installed one."""
    file = file_of(value) if isinstance(value, ModuleType) else None
    return bool(file and "site-packages" not in file.parts and not is_library(value.__name__))


def is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
