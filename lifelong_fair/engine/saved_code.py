"""Finds the strategy that a saved run names. Code that only its folder vouches for is not run."""

import re
import sys
from pathlib import Path
from typing import Any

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
            theirs = resolved_options(strategy)
            implied = as_json(given.implied_options)
            # One that depends on the first step alone no longer matters.
            idle = set(strategy.idle_options(sys.maxsize))
            options = {k: v for k, v in implied.items() if k in theirs.keys() - idle} | options
            # The first release recorded an overruled option as it was given.
            fixed = fixed_options(strategy)
            if differing := [
                k for k, v in options.items() if v not in (theirs.get(k), fixed.get(k, k))
            ]:
                raise ConfigError(
                    f"The strategy given differs from the run's in: {listed(differing)}."
                )
            return name, strategy
        cls = given or _find(located(name, folders), trust_code)
        cls = find_class("strategy", cls) if isinstance(cls, str) else cls
        known = options_of(cls) if isinstance(cls, type) else {}
        implied = as_json(getattr(cls, "implied_options", {}))
        options = {key: value for key, value in implied.items() if key in known} | options
        for key, option in known.items():
            # A class attribute would replace a default that is left out.
            is_plain = isinstance(option.default, bool | int | float | str)
            if (
                key in options
                and options[key] == as_json(option.default)
                and not (is_plain and hasattr(cls, key))
            ):
                del options[key]
            elif re.search(r"<.+>|^{'call'", str(options.get(key))):
                raise RecordError(
                    f"This run's {key} was a Python object, which a folder cannot hold. "
                    "Build the strategy as you did for the run, and pass it: load(..., strategy=)."
                )
            elif key in options and option.imports_code and not trust_code:
                raise _untrusted(options[key])
        found, strategy = create("strategy", Strategy, cls, options)
        if given:
            return given if isinstance(given, str) else found, strategy
        return located(name, folders), strategy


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
