"""Finds the strategy that a saved run names. Code that only its folder vouches for is not run."""

import re
import sys
from pathlib import Path
from typing import Any

from lifelong_fair.contract.layers import PRETRAINED_NAME
from lifelong_fair.contract.strategy import Strategy
from lifelong_fair.contract.subclassing import fixed_options
from lifelong_fair.engine.seeding import seeded
from lifelong_fair.errors import ConfigError, RecordError, listed
from lifelong_fair.importing import imported_module, located, make_importable
from lifelong_fair.options import as_json, options_of, resolved_options
from lifelong_fair.registry import create, find_class, registered


def saved_strategy(header: dict[str, Any], given: object, trust_code: bool) -> tuple[str, Strategy]:
    """Its name, and itself unbuilt: `given`, or else from its record."""
    options, folders = dict(header["config"]["strategy"]), header.get("code_folders", [])
    name = options.pop("name")
    for folder in folders if trust_code else ():
        make_importable(Path(folder))
    with seeded(header["seed"], "construct"):
        if isinstance(given, Strategy):
            name, strategy = create("strategy", Strategy, given, {})
            _require_same_options(strategy, options)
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


def _require_same_options(strategy: Strategy, recorded: dict[str, Any]) -> None:
    # One that was added since, and depends on the first step alone, no longer matters.
    idle = set(strategy.idle_options(sys.maxsize)) - recorded.keys()
    # The first release recorded an overruled option as it was given.
    given = resolved_options(strategy)
    used = given | fixed_options(strategy)
    differing = [
        key
        for key, value in _as_it_ran(type(strategy), recorded).items()
        if key not in idle and value not in (given.get(key), used.get(key))
    ]
    if differing:
        raise ConfigError(f"The strategy given differs from the run's in: {listed(differing)}.")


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
        elif option.imports_code and not (trust_code or _is_pretrained(options[key])):
            raise _untrusted(options[key])
    return options


def _is_pretrained(encoder: object) -> bool:
    """Its files hold weights, and no code."""
    return bool(re.fullmatch(PRETRAINED_NAME, str(encoder)))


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
