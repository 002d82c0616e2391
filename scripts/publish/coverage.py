"""Which boards are published, which cells belong to each, and which of its runs are missing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from lifelong_fair.boards.grid.suite import GridConfig, grid_config
from lifelong_fair.boards.ranking.published import track_name
from lifelong_fair.errors import listed
from lifelong_fair.registry import find_class
from lifelong_fair.store.grid_cells import Cell

from .markdown import markdown

PUBLISHED_SUITES = ("core", "live", "incremental", "supervised", "odds", "extras")


def suite_named(name: str, part: str | None = None) -> GridConfig:
    return grid_config(name, {"out": "unused", "part": part})


def names(choices: Iterable[dict[str, str]]) -> dict[str, str]:
    """Each one's registered name, by its title."""
    return {one.get("title", one["name"]): one["name"] for one in choices}


def cells_in(config: GridConfig, cells: Iterable[Cell]) -> list[Cell]:
    suite = config.suite
    benchmarks, strategies = names(suite.benchmarks), names(suite.strategies)
    tracks = [track_name({"labelled": one, **config.shared.scenario}) for one in suite.labelled]
    return [
        cell
        for cell in cells
        if cell.benchmark in benchmarks
        and cell.strategy in strategies
        and track_name(cell.protocol) in tracks
        and cell.seed in suite.seeds_of(cell.benchmark)
        and cell.goal in (None, suite.goal)
    ]


def missing(cells: Sequence[Cell]) -> str:
    rows = [row for name in PUBLISHED_SUITES for row in _missing_from(name, cells)]
    if not rows:
        return "Every run of these suites is published."
    return markdown(["suite", "benchmarks", "strategies", "seeds that are missing"], rows, 4)


def _missing_from(name: str, cells: Sequence[Cell]) -> Iterator[list[str]]:
    config = suite_named(name)
    suite, strategies = config.suite, names(config.suite.strategies)
    held = {(cell.benchmark, cell.strategy, cell.seed) for cell in cells_in(config, cells)}
    benchmarks_by_lack = defaultdict(list)
    for benchmark in names(suite.benchmarks):
        serving = [title for title, one in strategies.items() if _serves(one, benchmark)]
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
