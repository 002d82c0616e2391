"""Matches today's strategy to a stored run that lacks one of its options, or misstates one."""

import sys
from collections.abc import Callable, Container
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lifelong_fair.config import Choice, RunConfig
from lifelong_fair.options import (
    as_json,
    fixed_options,
    given_options,
    options_of,
    resolved_options,
)
from lifelong_fair.store.identity import Header, differences
from lifelong_fair.strategy.base import Strategy

if TYPE_CHECKING:
    from lifelong_fair.runner.preparation import PreparedRun

Options = dict[str, Any]
# Of blind_shift and parity_bridge, whose versions stayed.
_FORMER_DEFAULTS = {"budget_share": 0.6}


def as_it_was_begun(
    stored: Header, run: "PreparedRun", config: RunConfig, prepare: Callable[..., "PreparedRun"]
) -> "PreparedRun":
    """`run` as the `stored` one in its folder, if the two differ in no other way."""
    strategy, header, out = run.strategy, run.header, run.settings.out
    ours, theirs = header["config"]["strategy"], stored["config"]["strategy"]
    unset = options_of(type(strategy)).keys() - given_options(strategy).keys() - theirs.keys()
    added = {
        name: value
        for name, value in strategy.implied_options.items()
        if name in unset and f"strategy.{name}" not in header["implied"]
    }
    misstated = {n: v for n, v in _as_misstated(strategy).items() if theirs.get(n) == v != ours[n]}
    if set(differences(stored, header)) != {f"strategy.{name}" for name in added | misstated}:
        return run
    if added:
        what, options = config.strategy.what, config.strategy.options
        if isinstance(what, Strategy):
            options, what = given_options(what), type(what)
        run = prepare(replace(config, strategy=Choice(what, {**options, **added})))
    used = run.header["config"]["strategy"]
    run.header["notices"] += [
        f"Warning: the run in {out} is older than {name}, and keeps the value {value}. "
        "For a run with today's default, choose another --out."
        for name, value in added.items()
    ] + [
        f"Warning: the config in {out} has {name} {value!r}, and the run used {used[name]!r}."
        for name, value in misstated.items()
    ]
    used.update(misstated)
    run.header["run_id"] = stored["run_id"]
    return run


def with_implied(recorded: Options, cls: type[Strategy], known: Container[str]) -> Options:
    """With the options that were added since, at the values that the run had in effect."""
    implied = as_json(cls.implied_options)
    return {key: value for key, value in implied.items() if key in known} | recorded


def _as_it_ran(strategy: Strategy, recorded: Options) -> Options:
    return with_implied(recorded, type(strategy), resolved_options(strategy))


def with_hidden_options(strategy: Strategy, recorded: Options) -> Strategy:
    """Sets those of a parent that the record holds, and that its constructor does not pass on."""
    ran = _as_it_ran(strategy, recorded)
    for key in resolved_options(strategy).keys() - options_of(type(strategy)).keys():
        setattr(strategy, key, ran[key])
    return strategy


def with_earlier_defaults(strategy: Strategy, recorded: Options, is_same_code: bool) -> Strategy:
    """The same call to the constructor meant other values then, if a default has changed since."""
    cls, given, ran = type(strategy), given_options(strategy), _as_it_ran(strategy, recorded)
    free = options_of(cls).keys() - given.keys() - fixed_options(strategy).keys()
    earlier = {
        key: ran[key]
        for key in differing_options(strategy, recorded)
        if key in free and isinstance(ran[key], int | float)
        if not is_same_code or ran[key] == (_FORMER_DEFAULTS | dict(cls.implied_options)).get(key)
    }
    return with_hidden_options(cls(**given | earlier) if earlier else strategy, recorded)


def differing_options(strategy: Strategy, recorded: Options) -> list[str]:
    # One that was added since, and depends on the first step alone, no longer matters.
    idle = set(strategy.idle_options(sys.maxsize)) - recorded.keys()
    used = resolved_options(strategy)
    stated = used | _as_misstated(strategy)
    return [
        key
        for key, value in _as_it_ran(strategy, recorded).items()
        if key not in idle and value not in (stated.get(key), used.get(key))
    ]


def _as_misstated(strategy: Strategy) -> Options:
    """An option that a subclass fixes used to be recorded at its default."""
    known, fixed = options_of(type(strategy)), fixed_options(strategy)
    return {name: as_json(known[name].default) for name in known if name in fixed}
