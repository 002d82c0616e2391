"""What a subclass does to its parents' options, so that a record holds the values really used."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from lifelong_fair.errors import StrategyError
from lifelong_fair.options import (
    Configurable,
    Option,
    as_json,
    given_options,
    is_named,
    options_of,
    own_parameters,
)
from lifelong_fair.strategy.packing import PLAIN

BUILT_IN = "lifelong_fair.strategies."


def class_defaults(cls: type) -> dict[str, Any]:
    """``domain_weight = 0`` in a subclass replaces the default of its parent's constructor."""
    defaults = {}
    for option, value in _class_attributes(cls):
        if option.imports_code:
            raise StrategyError(
                f"{cls.__name__}.{option.name} would hide the layer of that name. "
                f"Pass it in the constructor: super().__init__({option.name}=...)."
            )
        if option.name in options_of(cls):
            defaults[option.name] = option.parse(value, f"{cls.__name__}.{option.name}")
    return defaults


def check_class_attributes(instance: Configurable) -> None:
    """Refuse one that a constructor without ``**kwargs`` keeps from the parent that needs it."""
    cls = type(instance)
    for option, value in _class_attributes(cls):
        name = option.name
        is_default = _used(instance, name, option.default) is option.default
        if name not in options_of(cls) and is_default and _differs(value, option.default):
            raise StrategyError(
                f"{cls.__name__}.{name} would have no effect, since its constructor takes no "
                f"**kwargs. Pass it there: super().__init__({name}={value!r})."
            )


def received_arguments(instance: object) -> dict[str, Any]:
    """The plain values that its constructors, which are under way, were last called with."""
    constructors = (vars(owner).get("__init__") for owner in type(instance).__mro__)
    codes = {getattr(one, "__code__", None) for one in constructors}
    received: dict[str, Any] = {}
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code in codes:
            first, *names = inspect.getargs(frame.f_code).args
            values = frame.f_locals
            if values.get(first) is instance:
                received = {name: values.get(name) for name in names} | received
    return {name: value for name, value in received.items() if _is_plain(value)}


def _class_attributes(cls: type) -> Iterator[tuple[Option, Any]]:
    """Those that are named after an argument of a constructor further up, but not methods."""
    named: dict[str, Any] = {}
    for owner in cls.__mro__[:-1]:
        declared = _declared(owner)
        for name in sorted(declared & named.keys()):
            option, value = options_of(owner)[name], named.pop(name)
            if not isinstance(value, property) and (option.imports_code or _is_plain(value)):
                yield option, value
        named = {key: value for key, value in vars(owner).items() if key not in declared} | named


def _declared(owner: type) -> set[str]:
    return {parameter.name for parameter in own_parameters(owner) if is_named(parameter)}


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, PLAIN)


def _differs(one: Any, other: Any) -> bool:
    return bool(as_json(one) != as_json(other))


def _used(instance: Configurable, name: str, asked: Any) -> Any:
    """By its attribute, its hyperparameters or its parent's constructor; `asked` if the same."""
    own = vars(instance)
    places = own, own.get("_hparams", {}), own.get("_received", {})
    found = (place[name] for place in places if name in place and _is_plain(place[name]))
    return used if _differs(used := next(found, asked), asked) else asked


def fixed_options(instance: Configurable, **trying: Any) -> dict[str, Any]:
    """Inherited options that a constructor overrules, at the values that it gives them.

    With `trying`, those that it would overrule if it were given these.
    """
    cls, given, fixed = type(instance), given_options(instance) | trying, {}
    own = _declared(next(owner for owner in cls.__mro__ if "__init__" in vars(owner)))
    inherited = {name: option for name, option in options_of(cls).items() if name not in own}
    if trying.keys() & inherited.keys():
        instance = cls(**given)
    for name, option in inherited.items():
        asked = given.get(name, option.default)
        if _is_plain(asked) and (used := _used(instance, name, asked)) is not asked:
            # A value that is only converted, such as one that is doubled, would change again.
            with suppress(Exception):
                if _used(cls(**given | {name: used}), name, used) is used:
                    fixed[name] = as_json(used)
    return fixed


def overruled(instance: Configurable, fixed: dict[str, Any]) -> Iterator[str]:
    """A notice for each option that was given and is not used, of its `fixed_options`."""
    for name, value in fixed.items():
        if name in (given := given_options(instance)):
            yield (
                f"Warning: {type(instance).__name__} sets {name} to {value!r} itself, so the "
                f"{given[name]!r} that it was given is not used."
            )


def changed_later(instance: Configurable, recorded: dict[str, Any]) -> Iterator[str]:
    """A notice for each option that `build` or `learn` has set to another value."""
    saved, at_first = (vars(instance).get(key, {}) for key in ("_hparams", "_hparams_initial"))
    for firsts, holder in ((instance._constructed, vars(instance)), (at_first, saved)):
        for name in sorted(firsts.keys() & holder.keys() & recorded.keys()):
            now = holder[name]
            if _is_plain(now) and _differs(now, firsts[name]) and _differs(now, recorded[name]):
                yield (
                    f"{type(instance).__name__} changed {name} to {now!r} during the run. "
                    f"The config holds the {recorded[name]!r} that it started from."
                )
