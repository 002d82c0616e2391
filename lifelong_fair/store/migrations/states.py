"""Takes a strategy's stored state, the dict of `capture_state`, to today's form."""

from collections.abc import Mapping
from typing import Any

from lifelong_fair.store.migrations.built_ins import migrated_built_ins
from lifelong_fair.strategy.base import Strategy
from lifelong_fair.strategy.packing import is_packable, own_attributes
from lifelong_fair.strategy.state import is_setting


def migrated_state(state: Mapping[str, Any], built: Strategy) -> dict[str, Any]:
    """`built` is to take it up: `build` and each `add_task` are done, and nothing is learned.

    A state says nothing of its age, so each case goes by what it holds. Today's is left as it is.
    """
    today = migrated_built_ins(state, built)
    if "lost" not in today:
        today["lost"] = _left_out(today, built)
    return today


def _left_out(state: Mapping[str, Any], built: Strategy) -> list[str]:
    """Format 1 kept no list. What it left out of a strategy that can resume is a setting."""
    if built.needs.resumable:
        return []
    return [
        path
        for path, holder, name in own_attributes(built)
        if path not in (*state["attributes"], *built.implied_options) and "hparams." not in path
        # A plain value that is missing had been replaced by something else.
        if is_packable(holder[name]) or not is_setting(holder[name])
    ]
