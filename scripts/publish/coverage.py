"""Which published cells belong to a suite, and which of its runs are not published."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from lifelong_fair.boards.grid.suite import Suite, grid_config
from lifelong_fair.errors import listed
from lifelong_fair.registry import built_in_version, find_class
from lifelong_fair.store.grid_cells import Cell

from .tables import markdown

PUBLISHED_SUITES = ("core", "live", "incremental", "supervised", "odds", "extras")


def suite_named(name: str, **options: object) -> Suite:
    return grid_config(name, {"out": "unused", **options}).suite


def names(choices: Sequence[dict[str, str]]) -> list[str]:
    return [one["name"] for one in choices]


def cells_in(suite: Suite, cells: Sequence[Cell]) -> list[Cell]:
    benchmarks, strategies = names(suite.benchmarks), names(suite.strategies)
    return [
        cell
        for cell in cells
        if cell.benchmark in benchmarks
        and cell.strategy in strategies
        and cell.protocol["labelled"] in suite.labelled
        and cell.seed in suite.seeds_of(cell.benchmark)
        and cell.goal in (None, suite.goal)
    ]


def missing(cells: Sequence[Cell]) -> str:
    rows = [row for name in PUBLISHED_SUITES for row in _missing_from(name, cells)]
    if not rows:
        return "Every run of these suites is published."
    return markdown(["suite", "benchmarks", "strategies", "seeds that are missing"], rows, 4)


def _missing_from(name: str, cells: Sequence[Cell]) -> Iterator[list[str]]:
    suite = suite_named(name)
    held = {
        (cell.benchmark, cell.strategy, cell.seed)
        for cell in cells_in(suite, cells)
        if cell.strategy_version == built_in_version(cell.strategy)
    }
    benchmarks_by_lack = defaultdict(list)
    for benchmark in names(suite.benchmarks):
        serving = [one for one in names(suite.strategies) if _serves(one, benchmark)]
        strategies_by_seeds = defaultdict(list)
        for strategy in serving:
            seeds = [s for s in suite.seeds_of(benchmark) if (benchmark, strategy, s) not in held]
            strategies_by_seeds[tuple(seeds)].append(strategy)
        for lacking, own in strategies_by_seeds.items():
            which = "all that serve them" if own == serving else _quoted(own)
            is_all = list(lacking) == suite.seeds_of(benchmark)
            if lacking:
                benchmarks_by_lack[which, "all" if is_all else listed(lacking)].append(benchmark)
    for (which, seeds_text), benchmarks in benchmarks_by_lack.items():
        yield [f"`{name}`", _quoted(benchmarks), which, seeds_text]


def _serves(strategy: str, benchmark: str) -> bool:
    has_pixels = getattr(find_class("benchmark", benchmark), "pixels", False)
    return not has_pixels or bool(find_class("strategy", strategy).needs.pixels)


def _quoted(titles: Sequence[str]) -> str:
    return ", ".join(f"`{title}`" for title in titles)
