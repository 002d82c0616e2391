"""Turns a configuration into a stream, a built strategy and the facts that identify the run."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from lifelong_fair.config import Choice, RunConfig, Settings
from lifelong_fair.contract.strategy import Strategy, reorders
from lifelong_fair.data.loading import Loaded, load_benchmark
from lifelong_fair.data.stream import Stream, build_stream
from lifelong_fair.engine.needs import check_settings, check_stream
from lifelong_fair.engine.seeding import seeded
from lifelong_fair.engine.trainee import Trainee
from lifelong_fair.errors import StrategyError
from lifelong_fair.ingest.task_table import TaskTable
from lifelong_fair.json_values import to_json
from lifelong_fair.options import implied_keys, resolved_options
from lifelong_fair.registry import create
from lifelong_fair.store.checkpoint import Checkpoint
from lifelong_fair.store.fingerprint import code_facts, version_notices
from lifelong_fair.store.result import PROTOCOL_VERSION
from lifelong_fair.store.run_folder import folder_name


@dataclass(frozen=True)
class PreparedRun:
    """A run that is ready to train.

    `header` is the part of ``result.json`` that is known before training. `start` is the state
    to go on from, when the run adds tasks to a saved one.
    """

    settings: Settings
    stream: Stream
    trainee: Trainee
    header: dict[str, Any]
    start: Checkpoint | None = None

    @property
    def strategy(self) -> Strategy:
        return self.trainee.strategy

    def default_folder(self) -> Path:
        return Path("runs") / folder_name(self.header)


@dataclass(frozen=True)
class Method:
    """An unbuilt strategy, with what a record says of it."""

    name: str
    strategy: Strategy
    options: dict[str, Any]
    code: dict[str, Any]

    @classmethod
    def of(cls, choice: Choice, seed: int) -> "Method":
        with seeded(seed, "construct"):
            name, strategy = create("strategy", Strategy, choice.what, choice.options)
        if not hasattr(strategy, "training"):
            raise StrategyError(f"The constructor of {name} must begin with super().__init__().")
        return cls(name, strategy, resolved_options(strategy), code_facts(strategy))


def resolved_settings(settings: Settings, data: Loaded, offline: bool = False) -> Settings:
    lookahead = settings.lookahead or data.table.lookahead or "all"
    return replace(settings, lookahead=lookahead, labelled="all" if offline else settings.labelled)


def header_of(data: Loaded, method: Method, settings: Settings) -> dict[str, Any]:
    """It needs no stream, so a grid can tell cheaply which runs it has already."""
    needs, table = method.strategy.needs, data.table
    header: dict[str, Any] = to_json(
        {
            "benchmark": data.title,
            "strategy": method.name,
            "seed": settings.seed,
            "config": {
                "benchmark": data.entry,
                "strategy": {"name": method.name, **method.options},
                **resolved_settings(settings, data, needs.offline).recorded(),
            },
            "data_fingerprint": data.fingerprint,
            **method.code,
            "implied": [*data.implied, *implied_keys("strategy", method.strategy)],
            "protocol_version": PROTOCOL_VERSION,
            "continues": None,
            "target": table.recipe.target,
            "tasks": table.tasks,
            "groups": table.groups,
            "needs": asdict(needs) | {"reorders": reorders(type(method.strategy))},
            "sees_group": needs.group_at_prediction or settings.sensitive_input,
            "notices": [*table.notices, *version_notices(type(method.strategy))],
        }
    )
    return header


def prepare(
    config: RunConfig,
    load: Callable[[Choice], Loaded] = load_benchmark,
    stream_of: Callable[[TaskTable, Settings], Stream] = build_stream,
) -> PreparedRun:
    """A caller with many runs passes a `load` and a `stream_of` that remember."""
    method = Method.of(config.strategy, config.settings.seed)
    strategy = method.strategy
    check_settings(method.name, strategy, config.settings)
    data = load(config.benchmark)
    settings = resolved_settings(config.settings, data, strategy.needs.offline)
    stream = stream_of(data.table, settings)
    check_stream(method.name, strategy, stream)
    header = header_of(data, method, settings)
    return PreparedRun(settings, stream, Trainee(strategy, stream.schema, settings), header)
