"""Finds strategies and benchmarks by entry point or import path."""

from collections.abc import Mapping
from copy import deepcopy
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any, Literal, TypeVar

from lifelong_fair.errors import ConfigError, first_line, unknown
from lifelong_fair.options import Configurable, import_path, instantiate, parse_options

Kind = Literal["strategy", "benchmark"]
Component = TypeVar("Component", bound=Configurable)
_GROUPS = {"strategy": "lifelong_fair.strategies", "benchmark": "lifelong_fair.benchmarks"}


def registered(kind: Kind) -> dict[str, EntryPoint]:
    """The installed entry points of one kind, by name. Nothing is imported."""
    return dict(sorted({point.name: point for point in entry_points(group=_GROUPS[kind])}.items()))


def list_strategies() -> list[str]:
    """Names of the installed strategies."""
    return list(registered("strategy"))


def list_benchmarks() -> list[str]:
    """Names of the installed benchmarks."""
    return list(registered("benchmark"))


def find_class(kind: Kind, name: str) -> Any:
    """Import what a registered name, or a ``module:Class`` path, stands for."""
    points = registered(kind)
    if name not in points and ":" not in name:
        raise ConfigError(unknown(kind, name, points))
    try:
        return points[name].load() if name in points else resolve_name(name)
    except Exception as error:
        reason = f"{type(error).__name__}: {first_line(error)}"
        raise ConfigError(f"The {kind} {name!r} could not be imported ({reason}).") from error


def name_of(kind: Kind, cls: type) -> str:
    """The registered name of a class, or else its import path."""
    for name, point in registered(kind).items():
        # A package may export a class that one of its modules defines.
        if point.attr == cls.__qualname__ and f"{cls.__module__}.".startswith(f"{point.module}."):
            return name
    return import_path(cls)


def create(
    kind: Kind, base: type[Component], choice: object, options: Mapping[str, Any]
) -> tuple[str, Component]:
    """The name and a fresh instance of a component given by name, class or object."""
    if isinstance(choice, base):
        if options:
            raise ConfigError(f"Give a {kind} object its options in its constructor.")
        parse_options(type(choice), choice._given_options, f"{kind}.")
        # Training changes a strategy, and the caller may use theirs again.
        return name_of(kind, type(choice)), deepcopy(choice) if kind == "strategy" else choice
    cls = find_class(kind, choice) if isinstance(choice, str) else choice
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise ConfigError(
            f"{choice!r} is not a {kind}: it must subclass lifelong_fair.{base.__name__}."
        )
    name = choice if isinstance(choice, str) else name_of(kind, cls)
    return name, instantiate(cls, options, f"{kind}.")
