"""A benchmark, however it is given, as a table."""

from typing import Any

from lifelong_fair.config import Choice, benchmark_config
from lifelong_fair.options import resolved_options
from lifelong_fair.registry import create
from lifelong_fair.tables.benchmark import Benchmark
from lifelong_fair.tables.table import TaskTable


def load_table(choice: Choice) -> tuple[TaskTable, dict[str, Any]]:
    """A benchmark's table, and its entry in the resolved configuration."""
    name, benchmark = create("benchmark", Benchmark, choice.what, choice.options)
    return benchmark.load(), {"name": name, **resolved_options(benchmark)}


def title_of(entry: dict[str, Any]) -> str:
    """What results call the benchmark with this entry."""
    return str(entry.get("title") or entry["name"])


def named_table(benchmark: object) -> tuple[str, TaskTable]:
    """`benchmark` is anything that `run` takes for one."""
    table, entry = load_table(benchmark_config({"benchmark": benchmark})[0])
    return title_of(entry), table
