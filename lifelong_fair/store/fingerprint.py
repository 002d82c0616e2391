"""What identifies a strategy's code: the version that it declares, or else a hash."""

import dis
import hashlib
import inspect
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import partial
from pathlib import Path
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn

from lifelong_fair.options import options_of
from lifelong_fair.registry import BUILT_IN
from lifelong_fair.store.migrations.records import released_sources
from lifelong_fair.store.source_files import file_of, import_root, sources
from lifelong_fair.strategy.base import Strategy

_LIBRARIES = ("lifelong_fair", "torch", "lightning", "avalanche", *sys.stdlib_module_names)
_NOT_CODE = ("__doc__", "__module__", "__firstlineno__")
_MAX_DEPTH = 12
_ADDING = ("add", "append", "extend", "insert", "setdefault", "update")


def code_facts(strategy: Strategy) -> dict[str, Any]:
    """For a record. Only ``strategy_id`` counts towards its identity."""
    return {
        "strategy_version": declared_version(type(strategy)),
        "strategy_id": source_fingerprint(strategy, by_version=True),
        "source_fingerprint": source_fingerprint(strategy),
    }


def code_folders(name: str, strategy: Strategy) -> list[str]:
    """Where the user's own files lie, from which `name` and the options' import paths start."""
    found = [Path.cwd()] * (".py:" in name)
    for code in (type(strategy), *filter(inspect.isroutine, strategy._given_options.values())):
        module = sys.modules.get(code.__module__)
        if module and _is_helper(module) and not code.__module__.startswith(BUILT_IN):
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


def source_fingerprint(strategy: Strategy, by_version: bool = False) -> str:
    """Covers what a config cannot: the class's code, and options that are code or objects.

    With `by_version`, a declared version stands for a class's code.
    """
    objects = [value for value in strategy._given_options.values() if not _is_json(value)]
    objects += [type(inner)] if (inner := strategy._wrapped()) is not None else []
    facts = [fact for one in (type(strategy), *objects) for fact in _facts(one, (), by_version)]
    return hashlib.sha256(b"\0".join(facts)).hexdigest()


def _versioned_parts(cls: type) -> Iterator[Any]:
    """A built-in's version covers all its bases; a plug-in's, those that declare none."""
    covered: set[type] = set()
    for owner in (owner for owner in cls.__mro__ if owner not in covered):
        if (version := declared_version(owner)) is None:
            yield from _code_parts(owner)
            continue
        is_ours = owner.__module__.startswith(BUILT_IN)
        released = released_sources().get(owner.__name__) if is_ours and version == 1 else None
        yield from released or [f"{owner.__name__} version {version}".encode()]
        covered.update(base for base in owner.__mro__ if is_ours or declared_version(base) is None)


def _is_json(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return all(map(_is_json, value.values() if isinstance(value, Mapping) else value))
    return value is None or isinstance(value, int | float | str)


def _facts(value: Any, path: tuple[int, ...], by_version: bool) -> Iterator[bytes]:
    """`path` holds the ids of what led here, since code may refer to itself."""
    if isinstance(value, bytes) and path:
        yield value
    elif _is_json(value):
        yield repr(value).encode()
    elif nn.parameter.is_lazy(value):
        yield b"not sized yet"
    elif isinstance(value, Tensor | np.ndarray):
        array = value.detach().cpu().double().numpy() if isinstance(value, Tensor) else value
        yield hashlib.sha256(array.tobytes()).digest()
    elif id(value) not in path and len(path) < _MAX_DEPTH:
        is_versioned = by_version and inspect.isclass(value)
        for part in _versioned_parts(value) if is_versioned else _parts(value):
            yield from _facts(part, (*path, id(value)), by_version)


def _parts(value: Any) -> list[Any]:
    if inspect.isclass(value):
        return [part for owner in value.__mro__ for part in _code_parts(owner)]
    if inspect.isfunction(value):
        return _code_parts(inspect.unwrap(value))
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, *value.co_consts]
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
    """A module's files; from a script or notebook, just this code and what it refers to."""
    name = code.__module__ or "__main__"
    if name != "__main__" and is_library(name):
        return []
    module = sys.modules.get(name)
    if module and file_of(module) and name != "__main__" and "<" not in code.__qualname__:
        return sources(module)
    if inspect.isclass(code):
        # Sorted, as a class is once it has been sent to a worker.
        members = sorted(vars(code).items())
        own = {k: v for k, v in members if not (k.startswith("__") or hasattr(Strategy, k))}
        written = (inspect.unwrap(m) if k == "__init__" else m for k, m in members)
        methods = [member.__code__ for member in written if inspect.isfunction(member)]
        fixed = [(k, v) for k, v in members if _is_fixed(v) and k not in _NOT_CODE]
        return [*fixed, *_settings(own, methods)]
    cells = [cell.cell_contents for cell in code.__closure__ or ()]
    names = _global_names(code.__code__)
    named = [code.__globals__.get(name) for name in names]
    values = (*cells, *named, *(code.__defaults__ or ()))
    helpers = [source for value in values if _is_helper(value) for source in sources(value)]
    settings = _settings(dict(zip(names, named, strict=True)), [code.__code__])
    return [code.__code__, *filter(_is_fixed, values), *helpers, *settings]


def _settings(values: Mapping[str, Any], readers: list[CodeType]) -> Iterator[Any]:
    """Lists, dicts and parsed arguments, but for those that `readers` add to, which are logs."""
    steps = [step for code in readers for step in _instructions(code)]
    # In `seen.append(x)` and `seen[x] = y`, the write starts where the name does.
    writes = {_start(s) for s in steps if s.opname == "STORE_SUBSCR" or s.argval in _ADDING}
    logs = [step.argval for step in steps if _start(step) in writes]
    for value in (value for name, value in values.items() if name not in logs):
        if isinstance(value, list | dict) and _is_json(value):
            yield value
        elif isinstance(value, Namespace | SimpleNamespace) or is_dataclass(type(value)):
            read = (step.argval for step in steps if step.opname == "LOAD_ATTR")
            yield [found for name in read if _is_json(found := getattr(value, name, None))]


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _is_helper(value: Any) -> bool:
    """A module of the user's own, and not an installed one."""
    file = file_of(value) if isinstance(value, ModuleType) else None
    return bool(file and "site-packages" not in file.parts and not is_library(value.__name__))


def is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES and not module.startswith(BUILT_IN)


def _is_fixed(value: Any) -> bool:
    """Code and constants."""
    if isinstance(value, tuple):
        return _is_json(value)
    kinds = (int, float, str, type, staticmethod, classmethod, property)
    return isinstance(value, kinds) or inspect.isfunction(value)


def _global_names(code: CodeType) -> list[str]:
    return [step.argval for step in _instructions(code) if step.opname == "LOAD_GLOBAL"]


def _instructions(code: CodeType) -> list[dis.Instruction]:
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*dis.get_instructions(code), *(step for one in nested for step in _instructions(one))]
