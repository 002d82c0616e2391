"""Notices of options that a strategy changes as it runs."""

from typing import Any

from lifelong_fair.options import Configurable, as_json, changed_options


def changed_later(instance: Configurable, recorded: dict[str, Any]) -> list[str]:
    """One for each option that `build` or `learn` has changed. None is theirs to fill in."""
    return [
        f"{type(instance).__name__} changed {name} to {now!r} during the run. "
        f"The config holds the {recorded[name]!r} that it started from."
        for name, now in changed_options(instance).items()
        if recorded.get(name) not in (None, as_json(now))
    ]
