"""Finds the strategy that a saved run names. Code that only its folder vouches for is not run."""

import inspect
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from lifelong_fair.errors import ConfigError, LifelongFairError, RecordError, listed
from lifelong_fair.importing import imported_module, located, make_importable
from lifelong_fair.options import (
    REQUIRED,
    Option,
    as_json,
    fixed_options,
    given_options,
    options_of,
    resolved_options,
)
from lifelong_fair.registry import create, find_class, registered, require_subclass
from lifelong_fair.runner.seeding import seeded
from lifelong_fair.store.fingerprint import code_facts
from lifelong_fair.strategy.base import Strategy


def saved_strategy(header: dict[str, Any], given: object, trust_code: bool) -> tuple[str, Strategy]:
    """Its name, and itself unbuilt: `given`, or else from its record."""
    options, folders = dict(header["config"]["strategy"]), header.get("code_folders", [])
    name = options.pop("name")
    for folder in folders if trust_code else ():
        make_importable(Path(folder))
    with seeded(header["seed"], "construct"):
        if isinstance(given, Strategy):
            name, strategy = create("strategy", Strategy, given, {})
            is_same_code = code_facts(strategy)["strategy_id"] == header["strategy_id"]
            strategy = _with_earlier_defaults(strategy, options, is_same_code)
            if differing := _differing_options(strategy, options):
                raise ConfigError(
                    f"The strategy given differs from the run's in: {listed(differing)}."
                )
            return name, strategy
        name = located(name, folders)
        cls = given or _find(name, trust_code)
        cls = find_class("strategy", cls) if isinstance(cls, str) else cls
        require_subclass("strategy", Strategy, cls, cls)
        found, strategy = _rebuilt(cls, options, trust_code)
    if not given:
        return name, strategy
    return (given if isinstance(given, str) else found), strategy


def _rebuilt(cls: type[Strategy], recorded: dict[str, Any], trust: bool) -> tuple[str, Strategy]:
    """A record holds the values in use, and so also those that a constructor sets by itself."""
    known = options_of(cls)
    ran = {key: value for key, value in as_json(cls.implied_options).items() if key in known}
    ran |= recorded

    def built(keys: list[str]) -> tuple[str, Strategy]:
        for key in (key for key in keys if key in known):
            _require_usable(known[key], ran[key], trust)
        return create("strategy", Strategy, cls, {key: ran[key] for key in keys})

    keys = [key for key in ran if key in known and ran[key] != as_json(known[key].default)]
    # One that the class no longer has is refused by name.
    keys += [key for key in ran if key not in known and key not in cls.implied_options]
    try:
        name, strategy = built(keys)
    except LifelongFairError:
        own = inspect.signature(cls.__init__).parameters
        needed = [k for k in keys if k in own or (k in known and known[k].default is REQUIRED)]
        fixed = fixed_options(built(needed)[1])
        name, strategy = built(keys := [key for key in keys if key not in fixed])
    # A subclass may have defaults of its own.
    for key in (key for key in known if key in ran and key not in keys):
        if resolved_options(strategy)[key] != ran[key]:
            # An earlier release may have recorded a fixed option as it was given.
            with suppress(*[ConfigError] * (key in fixed_options(strategy))):
                name, strategy = built([*keys, key])
                keys.append(key)
    return name, _with_hidden_options(strategy, recorded)


def _require_usable(option: Option, value: Any, trust_code: bool) -> None:
    if re.search(r"<.+>|^{'call'", str(value)):
        raise RecordError(
            f"This run's {option.name} was a Python object, which a folder cannot hold. "
            "Build the strategy as you did for the run, and pass it: load(..., strategy=)."
        )
    if not (trust_code or option.is_safe(value)):
        raise _untrusted(value)


def _as_it_ran(strategy: Strategy, recorded: dict[str, Any]) -> dict[str, Any]:
    """With the options that were added since, at the values that the run had in effect."""
    implied, known = as_json(strategy.implied_options), resolved_options(strategy)
    return {key: value for key, value in implied.items() if key in known} | recorded


def _with_hidden_options(strategy: Strategy, recorded: dict[str, Any]) -> Strategy:
    """Sets those of a parent that the record holds, and that its constructor does not pass on."""
    ran = _as_it_ran(strategy, recorded)
    for key in resolved_options(strategy).keys() - options_of(type(strategy)).keys():
        setattr(strategy, key, ran[key])
    return strategy


def _with_earlier_defaults(
    strategy: Strategy, recorded: dict[str, Any], is_same_code: bool
) -> Strategy:
    """The same call to the constructor meant other values then, if a default has changed since."""
    cls, given, ran = type(strategy), given_options(strategy), _as_it_ran(strategy, recorded)
    free = options_of(cls).keys() - given.keys() - fixed_options(strategy).keys()
    earlier = {
        key: ran[key]
        for key in _differing_options(strategy, recorded)
        if key in free and isinstance(ran[key], int | float)
        if not is_same_code or ran[key] == cls.implied_options.get(key)
    }
    return _with_hidden_options(cls(**given | earlier) if earlier else strategy, recorded)


def _differing_options(strategy: Strategy, recorded: dict[str, Any]) -> list[str]:
    # One that was added since, and depends on the first step alone, no longer matters.
    idle = set(strategy.idle_options(sys.maxsize)) - recorded.keys()
    # An earlier release may have recorded a fixed option at its default.
    used, known = resolved_options(strategy), options_of(type(strategy))
    stated = used | {k: as_json(known[k].default) for k in known if k in fixed_options(strategy)}
    return [
        key
        for key, value in _as_it_ran(strategy, recorded).items()
        if key not in idle and value not in (stated.get(key), used.get(key))
    ]


def _find(name: str, trust_code: bool) -> Any:
    module, _, attribute = name.partition(":")
    if trust_code or name in registered("strategy") or not attribute:
        return find_class("strategy", name)
    already = imported_module(module)
    loaded = vars(already).get(attribute) if already else None
    if loaded is None:
        raise _untrusted(name)
    return loaded


def _untrusted(code: object) -> RecordError:
    return RecordError(
        f"This run needs code that is not a registered plug-in: {code}. If you trust the folder, "
        "allow importing it with --trust-code; in Python, pass trust_code=True or the strategy."
    )
