"""Finds the strategy that a saved run names. Code that only its folder vouches for is not run."""

import re
import sys
from pathlib import Path
from typing import Any

from lifelong_fair.errors import ConfigError, RecordError, listed
from lifelong_fair.importing import imported_module, located, make_importable
from lifelong_fair.options import as_json, given_options, options_of, resolved_options
from lifelong_fair.registry import create, find_class, registered
from lifelong_fair.runner.seeding import seeded
from lifelong_fair.store.fingerprint import code_facts
from lifelong_fair.strategy.base import Strategy
from lifelong_fair.strategy.subclassing import fixed_options


def saved_strategy(header: dict[str, Any], given: object, trust_code: bool) -> tuple[str, Strategy]:
    """Its name, and itself unbuilt: `given`, or else from its record."""
    options, folders = dict(header["config"]["strategy"]), header.get("code_folders", [])
    name = options.pop("name")
    for folder in folders if trust_code else ():
        make_importable(Path(folder))
    with seeded(header["seed"], "construct"):
        if isinstance(given, Strategy):
            name, strategy = create("strategy", Strategy, given, {})
            if code_facts(strategy)["strategy_id"] != header["strategy_id"]:
                strategy = _with_earlier_defaults(strategy, options)
            if differing := _differing_options(strategy, options):
                raise ConfigError(
                    f"The strategy given differs from the run's in: {listed(differing)}."
                )
            return name, strategy
        name = located(name, folders)
        cls = given or _find(name, trust_code)
        cls = find_class("strategy", cls) if isinstance(cls, str) else cls
        found, strategy = create("strategy", Strategy, cls, _arguments(cls, options, trust_code))
    if not given:
        return name, strategy
    return (given if isinstance(given, str) else found), strategy


def _as_it_ran(cls: Any, recorded: dict[str, Any]) -> dict[str, Any]:
    """With the options that were added since, at the values that the run had in effect."""
    implied, known = as_json(cls.implied_options), options_of(cls)
    return {key: value for key, value in implied.items() if key in known} | recorded


def _with_earlier_defaults(strategy: Strategy, recorded: dict[str, Any]) -> Strategy:
    """The same call to the constructor meant other values then, if a default has changed since."""
    cls, given = type(strategy), given_options(strategy)
    ran, known = _as_it_ran(cls, recorded), options_of(cls)
    earlier = {
        key: ran[key]
        for key in _differing_options(strategy, recorded)
        if key in known.keys() - given.keys() and isinstance(ran[key], int | float)
    }
    return cls(**given | earlier) if earlier else strategy


def _differing_options(strategy: Strategy, recorded: dict[str, Any]) -> list[str]:
    # One that was added since, and depends on the first step alone, no longer matters.
    idle = set(strategy.idle_options(sys.maxsize)) - recorded.keys()
    # The first release recorded an overruled option as it was given.
    given = resolved_options(strategy)
    used = given | fixed_options(strategy)
    return [
        key
        for key, value in _as_it_ran(type(strategy), recorded).items()
        if key not in idle and value not in (given.get(key), used.get(key))
    ]


def _arguments(cls: Any, recorded: dict[str, Any], trust_code: bool) -> dict[str, Any]:
    if not (isinstance(cls, type) and issubclass(cls, Strategy)):
        return recorded  # `create` says what is wrong with it.
    options = _as_it_ran(cls, recorded)
    for key, option in options_of(cls).items():
        if key not in options:
            continue
        # A class attribute would replace a default that is left out.
        is_shadowed = isinstance(option.default, bool | int | float | str) and hasattr(cls, key)
        if options[key] == as_json(option.default) and not is_shadowed:
            del options[key]
        elif re.search(r"<.+>|^{'call'", str(options[key])):
            raise RecordError(
                f"This run's {key} was a Python object, which a folder cannot hold. "
                "Build the strategy as you did for the run, and pass it: load(..., strategy=)."
            )
        elif not (trust_code or option.is_safe(options[key])):
            raise _untrusted(options[key])
    return options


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
