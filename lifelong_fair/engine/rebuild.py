"""Builds a saved run's strategy again, without importing code that only the folder names."""

import re
from typing import Any

from lifelong_fair.contract.strategy import Strategy
from lifelong_fair.engine.seeding import seeded
from lifelong_fair.errors import ConfigError, RecordError, listed
from lifelong_fair.importing import imported_module
from lifelong_fair.options import as_json, options_of, resolved_options
from lifelong_fair.registry import create, find_class, registered


def saved_strategy(header: dict[str, Any], given: object, trust_code: bool) -> Strategy:
    """An unbuilt strategy like the run's: `given` if there is one, or else from its record."""
    options = dict(header["config"]["strategy"])
    name = options.pop("name")
    with seeded(header["seed"], "construct"):
        if isinstance(given, Strategy):
            _, strategy = create("strategy", Strategy, given, {})
            theirs, options = resolved_options(strategy), as_json(given.implied_options) | options
            if differing := [key for key in options if theirs.get(key) != options[key]]:
                raise ConfigError(
                    f"The strategy given differs from the run's in: {listed(differing)}."
                )
            return strategy
        cls = given or _find(name, trust_code)
        cls = find_class("strategy", cls) if isinstance(cls, str) else cls
        options = as_json(getattr(cls, "implied_options", {})) | options
        for key, option in options_of(cls).items() if isinstance(cls, type) else ():
            if key in options and options[key] == as_json(option.default):
                del options[key]
            elif re.search(r"<.+>|^{'call'", str(options.get(key))):
                raise RecordError(
                    f"This run's {key} was a Python object, which a folder cannot hold. "
                    "Build the strategy as you did for the run, and pass it: load(..., strategy=)."
                )
            elif key in options and option.imports_code and not trust_code:
                raise _untrusted(options[key])
        return create("strategy", Strategy, cls, options)[1]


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
