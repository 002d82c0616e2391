"""Streams cut from one benchmark's labelled task, for ``scores.py --benchmarks``.

Validation rows say nothing of accuracy on unlabelled tasks. Here every task is part of the
labelled one, so a way of adapting can be chosen without touching a hidden label.
"""

from dataclasses import replace

import lifelong_fair as lf
from lifelong_fair.registry import find_class


class Inside(lf.Benchmark):
    """The first task of `of`, less its test rows of seed 100, divided by the column `by`."""

    def __init__(self, of: str, by: str) -> None:
        self.of, self.by = of, by

    def load(self) -> lf.TaskTable:
        benchmark = find_class("benchmark", self.of)()
        frame, table = benchmark.frame(), benchmark.load()
        first = set(table.origin["row"][table.task.codes == 0])
        test = set(lf.load_stream(benchmark, seed=100).test_origin["row"])
        rows = frame.loc[sorted(first - test)].drop(columns=benchmark.task)
        roles = {name: getattr(benchmark, name) for name in ("label", "positive", "sensitive")}
        return replace(lf.tabulate(rows, **roles, task=self.by, min_task_rows=100), notices=())
