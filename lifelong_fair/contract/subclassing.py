"""What a subclass does to its parents' options, so that a record holds the values really used."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from lifelong_fair.errors import StrategyError
from lifelong_fair.options import Configurable, Option, given_options, options_of

_VALUES = (bool, int, float, str, type(None))


def apply_class_attributes(instance: Configurable) -> None:
    """``domain_weight = 0`` in a subclass replaces the default that its parent would set."""
    cls = type(instance)
    for option, value in _class_attributes(cls):
        name = option.name
        if option.imports_code and not isinstance(value, property):
            raise StrategyError(
                f"{cls.__name__}.{name} would hide the layer of that name. "
                f"Pass it in the constructor: super().__init__({name}=...)."
            )
        current = vars(instance).get(name, option)
        is_default = isinstance(current, _VALUES) and current == option.default
        if isinstance(value, _VALUES) and is_default and name not in instance._given_options:
            setattr(instance, name, value := option.parse(value, f"{cls.__name__}.{name}"))
            if name in options_of(cls):
                instance._given_options[name] = instance._constructed[name] = value


def _class_attributes(cls: type) -> Iterator[tuple[Option, Any]]:
    """Those that are named after an argument of a constructor further up."""
    named: dict[str, Any] = {}
    for owner in cls.__mro__[:-1]:
        declared = _declared(owner)
        for name in sorted(declared & named.keys()):
            yield options_of(owner)[name], named.pop(name)
        named = {key: value for key, value in vars(owner).items() if key not in declared} | named


def _declared(owner: type) -> set[str]:
    if "__init__" not in vars(owner):
        return set()
    parameters = list(inspect.signature(vars(owner)["__init__"]).parameters.values())[1:]
    return {p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}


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
        used = vars(instance).get(name, option)
        if isinstance(used, _VALUES) and used != given.get(name, option.default):
            # A value that is only converted, such as one that is doubled, would change again.
            with suppress(Exception):
                if vars(cls(**given | {name: used}))[name] == used:
                    fixed[name] = used
    return fixed


def overruled(instance: Configurable) -> Iterator[str]:
    """A notice for each option that was given and is not used."""
    for name, value in fixed_options(instance).items():
        if name in (given := given_options(instance)):
            yield (
                f"Warning: {type(instance).__name__} sets {name} to {value!r} itself, so the "
                f"{given[name]!r} that it was given is not used."
            )


def changed_later(instance: Configurable, recorded: dict[str, Any]) -> Iterator[str]:
    """A notice for each option that `build` or `learn` has set to another value."""
    for name, first in instance._constructed.items():
        now = vars(instance).get(name, first)
        if isinstance(now, _VALUES) and now not in (first, recorded.get(name, now)):
            yield (
                f"{type(instance).__name__} changed {name} to {now!r} during the run. "
                f"The config holds the {recorded[name]!r} that it started from."
            )
