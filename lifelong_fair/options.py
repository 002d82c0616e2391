"""Typed constructor arguments as options: found, checked and recorded."""

import inspect
import json
import re
from abc import ABCMeta
from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Any, ClassVar, TypeVar, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import ConfigDict, ImportString, TypeAdapter, ValidationError

import lifelong_fair
from lifelong_fair.errors import ConfigError, unknown

T = TypeVar("T")
_SCALARS = (int, float, str)
REQUIRED = inspect.Parameter.empty
_LAX = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, coerce_numbers_to_str=True)


@dataclass(frozen=True)
class NamesCode:
    """Marks an annotation whose values may name code. `is_safe` tells those that need no trust."""

    is_safe: Callable[[Any], bool]


@dataclass(frozen=True)
class Option:
    """One constructor argument."""

    name: str
    annotation: Any
    default: Any

    def parse(self, value: Any, flag: str) -> Any:
        """Convert `value`, which may be command-line text, to the annotated type."""
        # Inside a tuple, since pydantic takes no config for a bare dataclass.
        adapter: TypeAdapter[Any] = TypeAdapter(tuple[self.annotation], config=_LAX)  # type: ignore[name-defined]
        for candidate in _readings(value):
            try:
                return adapter.validate_python((candidate,))[0]
            except ValidationError as error:
                if candidate is value:
                    messages = (p["msg"].removeprefix("Value error, ") for p in error.errors())
                    reasons = "; or ".join(dict.fromkeys(messages))
        shown = as_json(value) if getattr(value, "shape", ()) else f"{value!r:.200}"
        raise ConfigError(f"Bad value {shown} for {flag}: {reasons}.")

    @property
    def imports_code(self) -> bool:
        """Whether text given for it is imported, as an encoder's path is."""

        def mentions(annotation: Any) -> bool:
            origin = get_origin(annotation) or annotation
            is_import = origin is ImportString or isinstance(annotation, (ImportString, NamesCode))  # type: ignore[misc]
            return is_import or any(map(mentions, get_args(annotation)))

        return mentions(self.annotation)

    def is_safe(self, recorded: Any) -> bool:
        """Whether a stranger's record may give it this value."""
        if not self.imports_code or recorded == as_json(self.default):
            return True
        return any(mark.is_safe(recorded) for mark in _marks(self.annotation))


def _marks(annotation: Any) -> list[NamesCode]:
    own = [annotation] if isinstance(annotation, NamesCode) else []
    return own + [mark for part in get_args(annotation) for mark in _marks(part)]


def _readings(value: Any) -> list[Any]:
    """What a value may mean, in the order to try: command-line text has no types of its own."""
    if not isinstance(value, str):
        return [value]
    if value == "null":
        return [None, value]
    if value.lower() == "none":
        return [value, None]
    try:
        return [value, json.loads(value), [value]]
    except (RecursionError, ValueError):
        return [value, [value]]


class _RemembersArguments(ABCMeta):
    def __call__(cls: Any, *args: Any, **kwargs: Any) -> Any:
        options = options_of(cls)
        positional = dict(zip(options, args, strict=False))
        kwargs = {k: v for k, v in cls._class_defaults().items() if k not in positional} | kwargs
        hidden = {name: kwargs[name] for name in _hidden_options(cls) if name in kwargs}
        instance = cls._construct(args, {k: v for k, v in kwargs.items() if k not in hidden})
        attributes = vars(instance)
        attributes.update(hidden)
        scalars = {
            name: attributes[name] for name in options if isinstance(attributes.get(name), _SCALARS)
        }
        attributes.update(_given_options=positional | kwargs, _constructed=scalars)
        instance._after_construction()
        return instance

    def _construct(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """``super().__init__(option=1, **kwargs)`` overrules that option, if it is given too."""
        try:
            return super().__call__(*args, **kwargs)
        except TypeError as error:
            twice = re.search(r"multiple values for keyword argument '(\w+)'", str(error))
            if not twice or twice[1] not in kwargs:
                raise
        return cls._construct(args, {k: v for k, v in kwargs.items() if k != twice[1]})


class Configurable(metaclass=_RemembersArguments):
    """Remembers the arguments it was built with, so that a run can record them.

    `implied_options` gives, for each option that was added later, the value at which the class
    behaves as it did without. At that value, the option is no part of a run's identity.
    """

    implied_options: ClassVar[Mapping[str, Any]] = {}
    _given_options: dict[str, Any]
    _constructed: dict[str, Any]

    @classmethod
    def _class_defaults(cls) -> dict[str, Any]:
        return {}

    def _after_construction(self) -> None:
        pass

    @staticmethod
    def _copied(value: T) -> T:
        """An object or its options, for a run that must not change the caller's."""
        return value


def options_of(cls: type) -> dict[str, Option]:
    """The constructor arguments of `cls`, following ``**kwargs`` into its parents."""
    return _arguments_of(cls) | _hidden_options(cls)


def _hidden_options(cls: type) -> dict[str, Option]:
    """A parent's later options, which an older subclass's constructor could not know of.

    They act all the same, so those that are class attributes too are set on the object.
    """
    later = [name for name in getattr(cls, "implied_options", ()) if hasattr(cls, name)]
    wanted = set(later) - _arguments_of(cls).keys() if later else set()
    parents = reversed(cls.__mro__[1:-1]) if wanted else ()
    return {n: one for owner in parents for n, one in _arguments_of(owner).items() if n in wanted}


def own_parameters(owner: type) -> list[inspect.Parameter]:
    """Of the constructor that this very class defines, without ``self``."""
    constructor = vars(owner).get("__init__")
    return list(inspect.signature(constructor).parameters.values())[1:] if constructor else []


def is_named(parameter: inspect.Parameter) -> bool:
    return parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)


def _arguments_of(cls: type) -> dict[str, Option]:
    found: dict[str, Option] = {}
    for owner in cls.__mro__[:-1]:
        constructor = vars(owner).get("__init__")
        if constructor is None:
            continue
        try:
            hints = get_type_hints(constructor, include_extras=True)
        except NameError:
            hints = {}
        parameters = own_parameters(owner)
        for parameter in parameters:
            if is_named(parameter):
                factory = getattr(
                    getattr(owner, "__dataclass_fields__", {}).get(parameter.name),
                    "default_factory",
                    None,
                )
                default = factory() if callable(factory) else parameter.default
                guess = type(default) if isinstance(default, bool | int | float | str) else Any
                annotation = hints.get(parameter.name, guess)
                found.setdefault(parameter.name, Option(parameter.name, annotation, default))
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
    return found


def parse_options(cls: type, given: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Check `given` against the constructor of `cls`. Messages name options as flags."""
    options = options_of(cls)
    for name in given:
        if name not in options:
            flags = [f"--{prefix}{known}" for known in options]
            raise ConfigError(unknown("option", f"--{prefix}{name}", flags))
    for name, option in options.items():
        if option.default is REQUIRED and name not in given:
            raise ConfigError(f"--{prefix}{name} is required.")
    return {name: options[name].parse(value, f"--{prefix}{name}") for name, value in given.items()}


def check_arguments(cls: type, given: Mapping[str, Any]) -> None:
    """Raise `ConfigError` unless each value is of the type that the constructor declares."""
    options = options_of(cls)
    for name, value in given.items():
        parsed = options[name].parse(value, name)
        if isinstance(value, str | float) and not isinstance(value, type(parsed)):
            raise ConfigError(f"Bad value {value!r} for {name}: give it as {parsed!r}.")


def instantiate(cls: type[T], given: Mapping[str, Any], prefix: str = "") -> T:
    """Build `cls` from checked options."""
    return cls(**parse_options(cls, given, prefix))


def given_options(instance: Configurable) -> dict[str, Any]:
    """The arguments that would build `instance` again."""
    given = dict(instance._given_options)
    for name in options_of(type(instance)):
        # An attribute set after construction is what the run will really use.
        current = vars(instance).get(name)
        is_changed = name in instance._constructed and instance._constructed[name] != current
        if is_changed or is_dataclass(instance):
            given[name] = current
    return given


def resolved_options(instance: Configurable) -> dict[str, Any]:
    """Every option of `instance`, defaults included, as JSON."""
    given, options = given_options(instance), options_of(type(instance))
    return {name: as_json(given.get(name, option.default)) for name, option in options.items()}


def implied_keys(kind: str, instance: Configurable) -> list[str]:
    """The options that are at their implied value, as a configuration names them."""
    options, implied = resolved_options(instance), as_json(instance.implied_options)
    return [f"{kind}.{name}" for name in options if (name, options[name]) in implied.items()]


def as_json(value: Any) -> Any:
    """Describe an option's value in JSON. Classes and functions become import paths."""
    if isinstance(value, Enum):
        return as_json(value.value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, partial):
        return {"call": as_json(value.func), **as_json({"args": value.args, **value.keywords})}
    if inspect.isclass(value) or inspect.isroutine(value):
        return import_path(value)
    if getattr(value, "ndim", None) == 0:
        return value.item()
    return f"<{type(value).__qualname__} object>"


def import_path(code: Any) -> str:
    """``module:name``. Our own names go by their public path, which outlives any refactoring."""
    name = code.__qualname__
    is_public = (
        code.__module__.startswith("lifelong_fair.") and getattr(lifelong_fair, name, None) is code
    )
    return f"{'lifelong_fair' if is_public else code.__module__}:{name}"


def option_help(cls: type) -> dict[str, str]:
    """Each option's description, from the docstrings of `cls` and its parents."""
    helps = {}
    for owner in reversed(cls.__mro__[:-1]):
        for parameter in docstring_parser.parse(owner.__doc__ or "").params:
            helps[parameter.arg_name] = " ".join((parameter.description or "").split())
    return helps
