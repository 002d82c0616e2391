"""A run, with the processor time that its strategy spent in learning. Any release can run this."""

import sys
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import lifelong_fair as lf


def timed_run(benchmark: str, strategy: lf.Strategy, **settings: Any) -> tuple[float, lf.Result]:
    """Choosing the next task counts as learning. Loading and scoring do not."""
    seconds, kind = [0.0], type(strategy)

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*given: Any) -> Any:
            start = time.process_time()
            found = method(*given)
            seconds[0] += time.process_time() - start
            return found

        return call

    # A hook that is not the base's would make the strategy one that re-orders.
    hooks = ["learn", *["choose_next"] * (kind.choose_next is not lf.Strategy.choose_next)]
    clocked: dict[str, Any] = {name: timed(getattr(kind, name)) for name in hooks}
    with patch.multiple(kind, **clocked):
        result = lf.run(benchmark, strategy, seed=100, probes=False, progress=False, **settings)
    return seconds[0], result


if __name__ == "__main__":
    from lifelong_fair.strategies.faruli import FaRULi

    # Or the first stream would pay for imports that torch makes late.
    timed_run("synthetic", FaRULi(first_batches=2, batches=2, domain_batches=2))
    for name in sys.argv[1:]:
        spent, run = timed_run(name, FaRULi())
        print(spent, run.predictions["score"].sum())  # type: ignore[index]
