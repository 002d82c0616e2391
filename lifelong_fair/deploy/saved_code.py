"""Finds the strategy that a saved run names. Code that only its folder vouches for is not run."""

import inspect
import re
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
    options_of,
    resolved_options,
)
from lifelong_fair.registry import create, find_class, registered, require_subclass
from lifelong_fair.runner.seeding import seeded
from lifelong_fair.store.fingerprint import code_facts
from lifelong_fair.store.migrations.options import (
    differing_options,
    with_earlier_defaults,
    with_hidden_options,
    with_implied,
)
from lifelong_fair.strategy.base import Strategy


def saved_strategy(header: dict[str, Any], given: object, trust_code: bool) -> tuple[str, Strategy]:
    """Its name, and itself unbuilt: `given`, or else from its record."""
    options, folders = dict(header["config"]["strategy"]), header["code_folders"]
    name = options.pop("name")
    for folder in folders if trust_code else ():
        make_importable(Path(folder))
    with seeded(header["seed"], "construct"):
        if isinstance(given, Strategy):
            name, strategy = create("strategy", Strategy, given, {})
            is_same_code = code_facts(strategy)["strategy_id"] == header["strategy_id"]
            strategy = with_earlier_defaults(strategy, options, is_same_code)
            if differing := differing_options(strategy, options):
                raise ConfigError(
                    f"The strategy given differs from the run's in: {listed(differing)}."
                )
            return name, strategy
        name = located(name, folders)
        cls: Any = given or _find(name, trust_code)
        cls = find_class("strategy", cls) if isinstance(cls, str) else cls
        require_subclass("strategy", Strategy, cls, cls)
        found, strategy = _rebuilt(cls, options, trust_code)
    if not given:
        return name, strategy
    return (given if isinstance(given, str) else found), strategy


def _rebuilt(cls: type[Strategy], recorded: dict[str, Any], trust: bool) -> tuple[str, Strategy]:
    """A record holds the values in use, and so also those that a constructor sets by itself."""
    known = options_of(cls)
    ran = with_implied(recorded, cls, known)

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
            # What the class fixes holds, whatever the record says.
            with suppress(*[ConfigError] * (key in fixed_options(strategy))):
                name, strategy = built([*keys, key])
                keys.append(key)
    return name, with_hidden_options(strategy, recorded)


def _require_usable(option: Option, value: Any, trust_code: bool) -> None:
    if re.search(r"<.+>|^{'call'", str(value)):
        raise RecordError(
            f"This run's {option.name} was a Python object, which a folder cannot hold. "
            "Build the strategy as you did for the run, and pass it: load(..., strategy=)."
        )
    if not (trust_code or option.is_safe(value)):
        raise _untrusted(value)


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
