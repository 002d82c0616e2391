"""A benchmark, however it is given, as a table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lifelong_fair.config import Choice, benchmark_config
from lifelong_fair.data.benchmark import Benchmark
from lifelong_fair.ingest.task_table import TaskTable
from lifelong_fair.options import implied_keys, resolved_options
from lifelong_fair.registry import create


@dataclass(frozen=True, eq=False)
class Loaded:
    """A benchmark's table, and its `entry` in the resolved configuration."""

    table: TaskTable
    entry: dict[str, Any]
    implied: list[str]

    @property
    def title(self) -> str:
        """What results call it."""
        return str(self.entry.get("title") or self.entry["name"])

    @cached_property
    def fingerprint(self) -> str:
        return self.table.fingerprint()


def load_benchmark(choice: Choice) -> Loaded:
    name, benchmark = create("benchmark", Benchmark, choice.what, choice.options)
    entry = {"name": name, **resolved_options(benchmark)}
    return Loaded(benchmark.load(), entry, implied_keys("benchmark", benchmark))


def named_table(benchmark: object) -> tuple[str, TaskTable]:
    """`benchmark` is anything that `run` takes for one."""
    loaded = load_benchmark(benchmark_config({"benchmark": benchmark})[0])
    return loaded.title, loaded.table
