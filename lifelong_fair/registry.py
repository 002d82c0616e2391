"""Finds strategies and benchmarks by entry point, import path or file."""

import json
import os
import sys
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.metadata import EntryPoint, entry_points
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, TypeVar

from lifelong_fair.errors import ConfigError, listed, unknown
from lifelong_fair.importing import import_object
from lifelong_fair.options import Configurable, import_path, parse_options

Kind = Literal["strategy", "benchmark"]
Component = TypeVar("Component", bound=Configurable)
APPROVAL_RATE, DEFAULTS = "approval rate", "defaults"
BUILT_IN = "lifelong_fair.strategies."
_GROUPS = {"strategy": "lifelong_fair.strategies", "benchmark": "lifelong_fair.benchmarks"}


def _installed() -> tuple[object, ...]:
    """Changes when a package is installed or removed, even while Python runs."""
    paths = (Path(entry).absolute() for entry in sys.path)
    return tuple((path, path.stat().st_mtime_ns) for path in paths if os.access(path, os.F_OK))


@lru_cache(maxsize=4)
def _entry_points(group: str, installed: object) -> list[EntryPoint]:
    """Finding them reads a file of every package."""
    return list(entry_points(group=group))


def registered(kind: Kind) -> dict[str, list[EntryPoint]]:
    """The installed entry points of one kind, by name. Nothing is imported."""
    found: dict[str, dict[str, EntryPoint]] = {}
    for point in _entry_points(_GROUPS[kind], _installed()):
        found.setdefault(point.name, {})[point.value] = point
    # A published name such as faruli always means our method.
    return {
        name: [p for p in points.values() if p.value.startswith("lifelong_fair.")]
        or [*points.values()]
        for name, points in sorted(found.items())
    }


def is_built_in(strategy: str) -> bool:
    """By its registered name or its import path."""
    points = registered("strategy").get(strategy)
    return (points[0].value if points else strategy).startswith(BUILT_IN)


def has_built_in_code(value: object) -> bool:
    """Whether its class, or a parent of that, is among the built-in strategies' files."""
    return any(owner.__module__.startswith(BUILT_IN) for owner in type(value).__mro__)


def is_built_in_benchmark(name: str) -> bool:
    points = registered("benchmark").get(name)
    return bool(points and points[0].value.startswith("lifelong_fair.benchmarks."))


@cache
def catalogue() -> dict[str, dict[str, str]]:
    """The built-ins' facts, by import path, as `make catalogue` wrote them: importing is slow."""
    return dict(json.loads((files("lifelong_fair.configs") / "catalogue.json").read_bytes()))


def _catalogued(kind: Kind, name: str) -> dict[str, str]:
    points = registered(kind).get(name)
    return catalogue().get(points[0].value if points else "", {})


def built_in_version(strategy: str) -> int:
    """0 for a name that is not a built-in's."""
    return int(_catalogued("strategy", strategy).get("version", 0))


def built_in_defaults(kind: Kind, name: str) -> dict[str, Any]:
    """The value of each option that is not given. Empty for a name that is not a built-in's."""
    return dict(json.loads(_catalogued(kind, name).get(DEFAULTS, "{}")))


def built_ins_with(fact: str) -> list[str]:
    """The strategies of which the `catalogue` says something under that heading."""
    named = registered("strategy").items()
    return [name for name, points in named if catalogue().get(points[0].value, {}).get(fact)]


def list_strategies() -> list[str]:
    """Names of the installed strategies."""
    return list(registered("strategy"))


def list_benchmarks() -> list[str]:
    """Names of the installed benchmarks."""
    return list(registered("benchmark"))


def find_class(kind: Kind, name: str) -> Any:
    """Import what a registered name, ``module:Class`` or ``file.py:Class`` stands for."""
    points = registered(kind)
    if name.endswith(".py"):
        raise ConfigError(f"Name the class in {name} too, as in {name}:MyMethod.")
    if name not in points and ":" not in name:
        raise ConfigError(unknown(kind, name, points))
    paths = [point.value for point in points.get(name, ())] or [name]
    if len(paths) > 1:
        raise ConfigError(
            f"Several packages register the {kind} {name!r}. Give one of: {listed(paths)}."
        )
    try:
        return import_object(paths[0])
    except ConfigError as error:
        raise ConfigError(f"The {kind} {name!r} could not be imported. {error}") from error


def name_of(kind: Kind, cls: type) -> str:
    """The registered name of a class, or else its import path."""
    for name, (point, *rivals) in registered(kind).items():
        # A package may export a class that one of its modules defines.
        module, _, attribute = point.value.partition(":")
        inside = f"{cls.__module__}.".startswith(f"{module}.")
        if inside and not rivals and getattr(sys.modules.get(module), attribute, None) is cls:
            return name
    return import_path(cls)


def require_subclass(kind: Kind, base: type, cls: object, name: object) -> None:
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise ConfigError(
            f"{name!r} is not a {kind}: it must subclass lifelong_fair.{base.__name__}."
        )


def create(
    kind: Kind, base: type[Component], choice: object, options: Mapping[str, Any]
) -> tuple[str, Component]:
    """The name and a fresh instance of a component given by name, class or object."""
    if isinstance(choice, base):
        if "_is_built" in vars(choice):
            raise ConfigError(
                "This strategy has been trained already, so a run from it would not start afresh. "
                "Pass a new object, or go on from a saved run with load(DIR).learn(...)."
            )
        if options:
            raise ConfigError(f"Give a {kind} object its options in its constructor.")
        parse_options(type(choice), choice._given_options, f"{kind}.")
        return name_of(kind, type(choice)), base._copied(choice)
    if isinstance(getattr(choice, "_orig_mod", None), base):
        raise ConfigError(
            "A strategy that torch.compile has wrapped cannot be copied and built. Compile its "
            "layers in build(), or train with fit(torch.compile(self), ...)."
        )
    cls: Any = find_class(kind, choice) if isinstance(choice, str) else choice
    require_subclass(kind, base, cls, choice)
    name = choice if isinstance(choice, str) else name_of(kind, cls)
    arguments = parse_options(cls, base._copied(dict(options)), f"{kind}.")
    try:
        return name, cls(**arguments)
    except TypeError as error:
        if not arguments:
            raise
        # As when ``super().__init__(width=8, **options)`` is given a width.
        flags = listed(f"--{kind}.{option}" for option in arguments)
        raise ConfigError(f"{name} cannot be built with {flags}: {error}.") from error
