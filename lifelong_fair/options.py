"""Typed constructor arguments as options: found, checked and recorded."""

import inspect
import json
from abc import ABC
from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from enum import Enum
from functools import partial, wraps
from itertools import takewhile
from pathlib import PurePath
from typing import Any, ClassVar, Self, TypeVar, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import ConfigDict, ImportString, TypeAdapter, ValidationError

import lifelong_fair
from lifelong_fair.errors import ConfigError, StrategyError, unknown

T = TypeVar("T")
REQUIRED = inspect.Parameter.empty
_LAX = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, coerce_numbers_to_str=True)


@dataclass(frozen=True)
class NamesCode:
    """Marks an annotation whose values may name code.

    `is_safe` tells those that need no trust, and `described` gives one as it is to be recorded.
    """

    is_safe: Callable[[Any], bool]
    described: Callable[[Any], Any] = lambda value: value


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


def options_of(cls: type) -> dict[str, Option]:
    """The constructor arguments of `cls`, following ``**kwargs`` into its parents."""
    found: dict[str, Option] = {}
    for owner in _constructing(cls):
        found |= {name: one for name, one in _own_options(owner).items() if name not in found}
        if not _takes_kwargs(owner):
            break
    return found


def _constructing(cls: type) -> list[type]:
    """It and its parents, where they define a constructor. Lightning's take no options."""
    ours = takewhile(lambda owner: owner not in (Configurable, object), cls.__mro__)
    return [owner for owner in ours if "__init__" in vars(owner)]


def _parameters(owner: type) -> list[inspect.Parameter]:
    """Of the constructor that this very class defines, without ``self``."""
    constructor = vars(owner).get("__init__")
    return list(inspect.signature(constructor).parameters.values())[1:] if constructor else []


def _takes_kwargs(owner: type) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in _parameters(owner))


def _defaults(owner: type) -> dict[str, Any]:
    named = (p for p in _parameters(owner) if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL))
    return {parameter.name: parameter.default for parameter in named}


def _own_options(owner: type) -> dict[str, Option]:
    try:
        hints = get_type_hints(vars(owner)["__init__"], include_extras=True)
    except NameError:
        hints = {}
    found, fields = {}, getattr(owner, "__dataclass_fields__", {})
    for name, written in _defaults(owner).items():
        factory = getattr(fields.get(name), "default_factory", None)
        default = factory() if callable(factory) else written
        guess = type(default) if isinstance(default, bool | int | float | str) else Any
        found[name] = Option(name, hints.get(name, guess), default)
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


class Configurable(ABC):
    """Remembers the arguments it was built with, so that a run can record them.

    `implied_options` gives, for each option that was added later, the value at which the class
    behaves as it did without. At that value, the option is no part of a run's identity.
    """

    implied_options: ClassVar[Mapping[str, Any]] = {}
    _given_options: dict[str, Any]  # By the caller, or by a class attribute.
    _received: dict[str, Any]  # What a subclass's constructor chose for a parent's.
    _constructed: dict[str, Any]  # Each option's attribute as the constructors left it.

    def __new__(cls, *_: Any, **__: Any) -> Self:
        # Not in __init_subclass__, which runs before @dataclass writes a constructor.
        for owner in _constructing(cls):
            if not hasattr(owner.__init__, "is_watched"):  # type: ignore[misc]
                owner.__init__ = _watched(owner)  # type: ignore[misc]
        return super().__new__(cls)

    def _after_construction(self) -> None:  # noqa: B027
        pass

    @staticmethod
    def _copied(value: T) -> T:
        """An object or its options, for a run that must not change the caller's."""
        return value


def _watched(owner: type) -> Callable[..., None]:
    """Its constructor, which now takes class attributes as defaults and notes what it receives."""
    constructor, names = vars(owner)["__init__"], list(_defaults(owner))

    @wraps(constructor)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        # A parent's save_hyperparameters finds a subclass's arguments only past frames with this.
        __class__ = Configurable
        if not isinstance(self, __class__):  # A mixin may have other heirs.
            constructor(self, *args, **kwargs)
        elif "_given_options" not in vars(self):
            _construct(self, args, kwargs)
        else:
            positional = dict(zip(names, args, strict=False))
            kwargs = _class_defaults(self, owner, positional | kwargs) | kwargs
            constructor(self, *args, **kwargs)
            own = [name for name, one in _declarers(type(self)).items() if one is owner]
            self._received.update({k: v for k, v in (positional | kwargs).items() if k in own})
            self._constructed.update({k: _seen(v) for k, v in _kept(self).items() if k in own})

    __init__.is_watched = True  # type: ignore[attr-defined]
    return __init__


def _construct(instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Runs all the constructors, and refuses an option that one of them overrules or drops."""
    cls = type(instance)
    options = options_of(cls)
    given = dict(zip(options, args, strict=False)) | kwargs
    vars(instance).update(_given_options=given, _received={}, _constructed={})
    cls.__init__(instance, *args, **kwargs)
    changed = changed_options(instance)
    used = instance._received | changed
    for name, value in given.items():
        if name in (declarers := _declarers(cls)):
            now = used.get(name, _defaults(declarers[name])[name])
            if not (now is value or (_is_plain(now) and as_json(now) == as_json(value))):
                raise ConfigError(
                    f"{cls.__name__} sets {name} to {as_json(now)!r} itself, so it cannot be "
                    f"given {as_json(value)!r}. To let it vary, name it in the constructor."
                )
    given = {name: value for name, value in given.items() if name in options or name in kwargs}
    for option in (one for owner in _constructing(cls) for one in _own_options(owner).values()):
        for mark in _marks(option.annotation) if option.name in given else ():
            given[option.name] = mark.described(given[option.name])
    fixed = {name: value for name, value in used.items() if name not in given}
    vars(instance).update(_given_options=given, _received=fixed)
    instance._constructed.update(as_json(changed))
    instance._after_construction()


def _class_defaults(instance: Configurable, owner: type, passed: dict[str, Any]) -> dict[str, Any]:
    """``domain_weight = 0`` in a subclass is passed to the next constructor that can take it."""
    cls, found = type(instance), {}
    heirs = cls.__mro__[: cls.__mro__.index(owner) + 1]
    for name, declarer in _declarers(cls).items():
        setter = next((heir for heir in heirs if heir is declarer or name in vars(heir)), declarer)
        if setter is declarer or name in instance._given_options or name not in options_of(owner):
            continue
        option, value = options_of(declarer)[name], vars(setter)[name]
        if option.imports_code and not isinstance(value, property):
            raise StrategyError(
                f"{cls.__name__}.{name} would hide the layer of that name. "
                f"Pass it in the constructor: super().__init__({name}=...)."
            )
        # A constructor overrides the attributes of its parents, and must agree with its own.
        below, above = heirs[: heirs.index(setter)], heirs[heirs.index(setter) + 1 : -1]
        if hasattr(value, "__get__") or (name in passed and _constructing(cls)[0] in below):
            continue
        closed = [one for one in _constructing(cls) if one in above and not _takes_kwargs(one)]
        if closed and name not in passed and name not in cls.implied_options:
            raise StrategyError(
                f"{cls.__name__}.{name} would have no effect: {closed[0].__name__} has no such "
                "option."
            )
        found[name] = option.parse(value, f"{cls.__name__}.{name}")
    instance._given_options.update(found)
    return {name: value for name, value in found.items() if name not in passed}


def _declarers(cls: type) -> dict[str, type]:
    """For each argument of any of its constructors, the first class whose constructor names it."""
    return {name: owner for owner in reversed(_constructing(cls)) for name in _defaults(owner)}


def _kept(instance: Configurable) -> dict[str, Any]:
    return {**vars(instance).get("_hparams", {}), **vars(instance)}


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str)


def _seen(value: Any) -> Any:
    return as_json(value) if _is_plain(value) else "<object>"


def changed_options(instance: Configurable) -> dict[str, Any]:
    """Those whose attribute has been set to another plain value since their constructor ended."""
    first, now = instance._constructed, _kept(instance)
    return {
        n: now[n] for n in first if n in now and _is_plain(now[n]) and as_json(now[n]) != first[n]
    }


def fixed_options(instance: Configurable) -> dict[str, Any]:
    """The inherited options that a subclass's constructor has set, though nobody gave them."""
    return instance._received


def given_options(instance: Configurable) -> dict[str, Any]:
    """The arguments that would build `instance` again, as it now stands."""
    options = options_of(type(instance))
    if is_dataclass(instance):
        return {name: vars(instance).get(name) for name in options}
    changed = {name: value for name, value in changed_options(instance).items() if name in options}
    return instance._given_options | changed


def resolved_options(instance: Configurable) -> dict[str, Any]:
    """The value in use of every option, as JSON."""
    cls = type(instance)
    defaults = {name: option.default for name, option in options_of(cls).items()}
    # One that a constructor without **kwargs hides still tells this run from those before it.
    for name, owner in _declarers(cls).items():
        if name in cls.implied_options and hasattr(cls, name):
            defaults.setdefault(name, _defaults(owner)[name])
    used = defaults | instance._received | changed_options(instance) | given_options(instance)
    return {name: as_json(used[name]) for name in defaults}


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
