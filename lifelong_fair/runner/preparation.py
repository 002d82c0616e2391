"""Turns a configuration into a stream, a built strategy and the facts that identify the run."""

import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from lifelong_fair.config import RunConfig, Settings
from lifelong_fair.contract.strategy import Strategy, reorders
from lifelong_fair.errors import StrategyError
from lifelong_fair.options import resolved_options
from lifelong_fair.record.checkpoint import Checkpoint
from lifelong_fair.record.folder import run_id
from lifelong_fair.record.json_values import to_json
from lifelong_fair.registry import create
from lifelong_fair.runner.fingerprint import plugin_fingerprint
from lifelong_fair.runner.needs import check_settings, check_stream
from lifelong_fair.runner.protocol import build
from lifelong_fair.runner.seeding import seeded
from lifelong_fair.streams.stream import Stream, build_stream
from lifelong_fair.tables.loading import load_table, title_of


@dataclass(frozen=True)
class PreparedRun:
    """A run that is ready to train.

    `header` is the part of ``result.json`` that is known before training. `start` is the state
    to go on from, when the run adds tasks to a saved one.
    """

    settings: Settings
    stream: Stream
    strategy: Strategy
    header: dict[str, Any]
    start: Checkpoint | None = None

    def default_folder(self) -> Path:
        header = self.header
        name = f"{header['benchmark']}-{header['strategy']}-seed{header['seed']}"
        return Path("runs") / f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[-100:]}-{run_id(header)[:6]}"


def prepare(config: RunConfig) -> PreparedRun:
    settings = config.settings
    with seeded(settings.seed, "construct"):
        name, strategy = create("strategy", Strategy, config.strategy.what, config.strategy.options)
    if "_modules" not in vars(strategy):
        raise StrategyError(f"The constructor of {name} must begin with super().__init__().")
    if strategy.needs.offline:
        settings = replace(settings, labelled="all")
    check_settings(name, strategy, settings)
    table, benchmark = load_table(config.benchmark)
    settings = replace(settings, lookahead=settings.lookahead or table.lookahead or "all")
    stream = build_stream(table, settings)
    check_stream(name, strategy, stream)
    header = {
        "benchmark": title_of(benchmark),
        "strategy": name,
        "seed": settings.seed,
        "config": {
            "benchmark": benchmark,
            "strategy": {"name": name, **resolved_options(strategy)},
            **settings.recorded(),
        },
        "data_fingerprint": table.fingerprint(),
        "plugin_fingerprint": plugin_fingerprint(strategy),
        "continues": None,
        "target": stream.schema.target,
        "tasks": stream.tasks,
        "groups": stream.schema.groups,
        "needs": asdict(strategy.needs) | {"reorders": reorders(type(strategy))},
        "sees_group": strategy.needs.group_at_prediction or settings.sensitive_input,
        "notices": table.notices,
    }
    build(strategy, stream.schema, settings.seed)
    return PreparedRun(settings, stream, strategy, to_json(header))
