"""Recognises a folder that an earlier release wrote for the run that is asked for."""

from dataclasses import replace

from lifelong_fair.config import Choice, RunConfig
from lifelong_fair.options import as_json, fixed_options, given_options, options_of
from lifelong_fair.runner.preparation import PreparedRun, prepare
from lifelong_fair.store.identity import differences
from lifelong_fair.store.run_folder import stored_header
from lifelong_fair.strategy.base import Strategy


def as_it_was_begun(run: PreparedRun, config: RunConfig) -> PreparedRun:
    """An earlier release's folder is the same run, though it lacks an option or misstates one."""
    strategy, header, out = run.strategy, run.header, run.settings.out
    asked, given = options_of(type(strategy)), given_options(strategy)
    defaults = {n: as_json(asked[n].default) for n in asked if n in fixed_options(strategy)}
    misstated = {n: v for n, v in defaults.items() if v != header["config"]["strategy"][n]}
    added = {
        name: value
        for name, value in strategy.implied_options.items()
        if name in asked.keys() - given.keys() and f"strategy.{name}" not in header["implied"]
    }
    if not ((added or misstated) and out and (stored := stored_header(out))):
        return run
    theirs = stored["config"]["strategy"]
    added = {name: value for name, value in added.items() if name not in theirs}
    misstated = {name: value for name, value in misstated.items() if theirs.get(name) == value}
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
    return run
