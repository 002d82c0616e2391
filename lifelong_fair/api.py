"""The Python twins of the commands."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lifelong_fair.config import benchmark_config, merge_config, read_config
from lifelong_fair.data.benchmark import Benchmark, load_benchmark, loading_for
from lifelong_fair.data.scenario import check_scenario
from lifelong_fair.data.stream import Stream, build_stream
from lifelong_fair.runner.execution import execute, prepared
from lifelong_fair.store.result import Result
from lifelong_fair.strategy.base import Strategy

BenchmarkChoice = str | Path | Benchmark | type[Benchmark] | Mapping[str, Any]
StrategyChoice = str | Strategy | type[Strategy] | Mapping[str, Any]


def run(
    benchmark: BenchmarkChoice | None = None,
    strategy: StrategyChoice | None = None,
    *,
    config: str | Path | Mapping[str, Any] | None = None,
    **settings: Any,
) -> Result:
    """Train and evaluate one strategy on one benchmark.

    Parameters
    ----------
    benchmark, strategy
        A name, a class, an object (which is copied), or ``{"name": ..., option: value}``.
        A benchmark may also be a YAML file, or an Avalanche benchmark with ``sensitive=``.
    config
        A YAML file, a packaged configuration's name, or a mapping such as a result's ``config``.
        The other arguments override it.
    **settings
        The flags of ``lifelong-fair run``, such as ``seed=0`` or ``labelled="all"``. For your own
        data, ``data=`` (a path or DataFrame), ``label=``, ``sensitive=`` and ``task=``. Nothing is
        written unless ``out`` is given.

    Examples
    --------
    >>> run("synthetic", "constant").metrics["fair_accuracy"]
    0.5
    """
    base = read_config(config) if isinstance(config, str | Path) else config or {}
    chosen = {"benchmark": benchmark, "strategy": strategy}
    given = {kind: choice for kind, choice in chosen.items() if choice is not None}
    with prepared(merge_config(base, given | settings)) as (ready, devices):
        return execute(ready, devices, ready.settings.out)


def load_stream(benchmark: BenchmarkChoice | None = None, **settings: Any) -> Stream:
    """The Avalanche streams that `run` would use with the same `settings`.

    Examples
    --------
    >>> stream = load_stream("adult", seed=0)
    >>> stream.scenario.train_stream[0].task_name
    'Adm-clerical'
    """
    choice, parsed = benchmark_config({"benchmark": benchmark, **settings})
    with loading_for(parsed):
        data = load_benchmark(choice)
    check_scenario(parsed, data)
    return build_stream(data.table, parsed)
