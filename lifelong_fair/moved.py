"""Keeps the import paths that programs and stored files used for modules that have moved."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# The modules that define a public name, or the class of something that a public name gives.
MOVED = {
    "checking.checks": "engine.checks",
    "grid.running": "sweep.grid",
    "metrics.accumulators": "objectives.accumulators",
    "metrics.distributions": "objectives.distributions",
    "metrics.estimates": "objectives.estimates",
    "metrics.figures": "objectives.figures",
    "ranking.leaderboard": "report.leaderboard",
    "record.result": "store.result",
    "reporting.publishing": "tracking.finished_runs",
    "saved.model": "engine.model",
    "sources.data_file": "data.data_file",
    "streams.encoding": "data.encoding",
    "streams.experiences": "data.experiences",
    "streams.stream": "data.stream",
    "tables.benchmark": "data.benchmark",
    "tables.own_data": "data.own_data",
    "tables.recipe": "ingest.recipe",
    "tables.roles": "ingest.roles",
    "tables.table": "ingest.task_table",
    "tables.tabulate": "ingest.tabulate",
}
_OLD_PACKAGES = {name.partition(".")[0] for name in MOVED}


class MovedModules(MetaPathFinder, Loader):
    """It is asked last, so a module that exists always wins."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        package, _dot, old = name.partition(".")
        if package != "lifelong_fair" or not (old in MOVED or old in _OLD_PACKAGES):
            return None
        return ModuleSpec(name, self, is_package=old in _OLD_PACKAGES)

    def exec_module(self, module: ModuleType) -> None:
        if new := MOVED.get(module.__name__.partition(".")[2]):
            sys.modules[module.__name__] = import_module(f"lifelong_fair.{new}")
