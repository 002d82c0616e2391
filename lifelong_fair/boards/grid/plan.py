"""From a suite to its runs. Everything that can be refused is refused here, before any training."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from lifelong_fair.boards.grid.local import Job
from lifelong_fair.boards.grid.slurm import check_slurm
from lifelong_fair.boards.grid.suite import GridConfig, Suite, from_json, title_with
from lifelong_fair.config import (
    FROM_AVALANCHE,
    OWN_DATA,
    Choice,
    RunConfig,
    Settings,
    benchmark_config,
    strategy_config,
)
from lifelong_fair.data.benchmark import Loaded, load_benchmark, loading_for
from lifelong_fair.data.scenario import check_scenario
from lifelong_fair.errors import ConfigError, concerning, log
from lifelong_fair.machine import require_posix
from lifelong_fair.metrics.kinds import objective_for
from lifelong_fair.options import fixed_options, given_options
from lifelong_fair.runner.hardware import accelerator_for
from lifelong_fair.runner.preparation import Method, header_of
from lifelong_fair.store.fingerprint import version_notices
from lifelong_fair.store.grid_cells import SMALL_DATA, Cell
from lifelong_fair.store.identity import REVISIONS
from lifelong_fair.store.result import PROTOCOL_VERSION
from lifelong_fair.store.run_folder import folder_name
from lifelong_fair.store.table_files import tables_in
from lifelong_fair.strategy.base import Strategy

MAX_RUNS = 200_000


@dataclass(frozen=True)
class Candidate:
    """One setting of a strategy."""

    setting: dict[str, Any]
    choice: Choice
    method: Method


@dataclass(frozen=True)
class StrategySearch:
    """`unsearched` counts the settings of its ``search_space`` that it does not get."""

    title: str
    candidates: list[Candidate]
    unsearched: int

    @property
    def strategy(self) -> Strategy:
        return self.candidates[0].method.strategy

    def is_that_of(self, cell: Cell) -> bool:
        """Whether `cell` was run with this code, these options and these settings."""
        method = self.candidates[-1].method
        return (
            cell.strategy_id == method.code["strategy_id"]
            and [one["setting"] for one in cell.candidates] == [c.setting for c in self.candidates]
            and cell.options.items() <= method.options.items()
        )


def search_of(given: object, most: int) -> StrategySearch:
    """`given` is what `run` takes. As a mapping it may also have a ``title`` and a ``search``."""
    if isinstance(given, Strategy):
        Method.of(Choice(given), 0)  # Refuses one that has been trained.
        given = {"name": type(given), **given_options(given)}
    choice = strategy_config({"strategy": from_json(given)})
    fixed = dict(choice.options)
    title, search = fixed.pop("title", None), fixed.pop("search", None)
    method = Method.of(Choice(choice.what, fixed), 0)
    title = str(title or title_with(method.name.rpartition(":")[2], fixed))
    space = {k: v for k, v in method.strategy.search_space.items() if k not in fixed}
    space = {k: v for k, v in space.items() if not _is_ablated(method.strategy, k)}
    every = _combinations(title, space if search is None else search)
    if search is not None and len(every) > most:
        raise ConfigError(
            f"The search of {title} has {len(every)} settings, and each strategy gets {most}. "
            "Shorten it, or raise --settings."
        )
    if search is None and most == 1:
        every = [{}]  # Its defaults.
    spread = np.linspace(0, len(every) - 1, min(most, len(every))).round().astype(int)
    candidates = []
    for setting in (every[at] for at in spread):
        one = Choice(choice.what, fixed | setting)
        built = Method.of(one, 0)
        candidates.append(Candidate({key: built.options[key] for key in setting}, one, built))
    return StrategySearch(title, candidates, len(every) - len(candidates))


def _is_ablated(strategy: Strategy, name: str) -> bool:
    """A subclass that fixes an option would have its parent's search undo that, or repeat a run."""
    cls = type(strategy)
    searcher = next(owner for owner in cls.__mro__ if "search_space" in vars(owner))
    heirs = cls.__mro__[: cls.__mro__.index(searcher)]
    is_fixed = bool(heirs) and name in fixed_options(strategy)
    return is_fixed or any(name in vars(heir) for heir in heirs)


def _benchmark(given: object) -> tuple[str, Choice, Loaded]:
    """Its title, how to load it, and its table."""
    choice = benchmark_config({"benchmark": from_json(given)})[0]
    fixed = dict(choice.options)
    # Own data keeps its title, which its records carry too.
    is_own = choice.what in (OWN_DATA, FROM_AVALANCHE)
    title = fixed.get("title") if is_own else fixed.pop("title", None)
    choice = Choice(choice.what, fixed)
    data = load_benchmark(choice)
    options = {k: data.config[k] for k in choice.options if k != "folder"}
    title = title or data.config.get("title") or title_with(data.title.rpartition(":")[2], options)
    return str(title), choice, data


def _combinations(title: str, space: object) -> list[dict[str, Any]]:
    if not isinstance(space, Mapping) or not all(
        isinstance(values, list | tuple) and values for values in space.values()
    ):
        raise ConfigError(
            f"The search of {title} must give lists of values, as in fairness_weight: [1, 3]."
        )
    return [dict(zip(space, values, strict=True)) for values in product(*space.values())]


# The settings that a cell's protocol records. A look-ahead of None is each benchmark's own.
_PROTOCOL = ("labelled", "lookahead", "order", "sensitive_input")


@dataclass(frozen=True)
class Plan:
    """A run that several cells share, as an offline strategy's tracks do, is one job."""

    cells: list[Cell]
    jobs: list[Job]
    data: dict[str, Loaded]

    def inputs(self) -> Iterator[Path]:
        """The user's files that it reads."""
        return tables_in(*(one.config.get("data") for one in self.data.values()))

    def without(self, done: Iterable[Cell]) -> "Plan":
        """Less the cells that `done` stands for, even if run with other threads or probes."""

        def case(cell: Cell) -> str:
            facts = [cell.benchmark, cell.strategy, cell.seed, cell.protocol, cell.version]
            facts += [cell.data_fingerprint, cell.candidates[0].get(REVISIONS)]
            return json.dumps(facts, sort_keys=True)

        known = set(map(case, done))
        cells = [cell for cell in self.cells if case(cell) not in known]
        folders = {folder for cell in cells for folder in cell.folders}
        return Plan(cells, [job for job in self.jobs if job.folder in folders], self.data)


def plan(config: GridConfig) -> Plan:
    require_posix("A grid")
    suite, out = config.suite, config.execution.out.absolute()
    for name in ("benchmarks", "strategies", "seeds", "labelled"):
        if not getattr(suite, name):
            raise ConfigError(f"There are no {name} to run. Give --{name}, or a --suite with them.")
    if config.execution.executor == "local":
        accelerator_for(config.shared)
    else:
        check_slurm(config.shared, config.execution)
    field = _checked_searches(suite)
    tracks = list(dict.fromkeys(suite.labelled))
    size = len(suite.benchmarks) * len(suite.seed_list) * len(tracks)
    if (size := size * sum(len(one.candidates) for one in field)) > MAX_RUNS:
        raise ConfigError(f"The grid has {size:,} runs, and the limit is {MAX_RUNS:,}. Divide it.")
    benchmarks = _checked_benchmarks(suite, config.shared)

    cells, jobs = [], {}
    # Seed by seed, so that an unfinished grid already compares every strategy.
    for seed, (title, choice, data), track, one in product(
        suite.seed_list, benchmarks, tracks, field
    ):
        if seed not in suite.seeds_of(title):
            continue
        # Or another criterion or budget would repeat runs that it cannot change.
        goal = suite.goal if one.strategy.needs.objective else {}
        settings, candidates = replace(config.shared, seed=seed, labelled=track, **goal), []
        for candidate in one.candidates:
            header = header_of(data, candidate.method, settings)
            name = folder_name(header)
            run = RunConfig(choice, candidate.choice, settings)
            described = f"{one.title} on {title}, seed {seed}"
            jobs[name] = Job(described, run, out / "runs" / name, config.execution.keep_models)
            candidates.append({"setting": candidate.setting, "run": name})
        protocol = {name: getattr(settings, name) for name in _PROTOCOL} | settings.scenario
        left_out = {"name", *candidates[0]["setting"]}
        left_out |= {key.removeprefix("strategy.") for key in header["implied"]}
        # Or a small benchmark and a large one would seem to have run two strategies.
        if sized := _for_small_data(one, header):
            left_out |= sized.keys()
            candidates = [candidate | {SMALL_DATA: sized} for candidate in candidates]
        if REVISIONS in header:
            candidates = [candidate | {REVISIONS: header[REVISIONS]} for candidate in candidates]
        cell = Cell(
            root=out,
            benchmark=title,
            strategy=one.title,
            protocol=protocol | {"settings": suite.settings, "version": PROTOCOL_VERSION},
            options={k: v for k, v in header["config"]["strategy"].items() if k not in left_out},
            precision=header["config"]["precision"],
            candidates=candidates,
            unsearched=one.unsearched,
            goal=goal or None,
            favourable=header["favourable"],
            **{key: header[key] for key in ("seed", "target", "data_fingerprint", "needs")},
            **one.candidates[-1].method.code,
        )
        cells.append(cell)
    return Plan(cells, list(jobs.values()), {data.fingerprint: data for *_, data in benchmarks})


def _for_small_data(one: StrategySearch, header: dict[str, Any]) -> dict[str, Any]:
    """The defaults that act on this benchmark, and that a larger one would leave idle."""
    method = one.candidates[-1].method
    names = set(method.strategy.idle_options(sys.maxsize)) - given_options(method.strategy).keys()
    acting = (name for name in method.options if f"strategy.{name}" not in header["implied"])
    return {name: method.options[name] for name in acting if name in names}


def _checked_searches(suite: Suite) -> list[StrategySearch]:
    field = [search_of(one, suite.settings) for one in suite.strategies]
    _require_distinct("strategies", (one.title for one in field))
    for notice in (n for one in field for n in version_notices(type(one.strategy))):
        log.warning(notice)
    for one in (one for one in field if one.unsearched):
        whole = len(one.candidates) + one.unsearched
        log.warning(
            "%s runs only %d of the %d settings in its search_space. Shorten that, give it a "
            "search, or run every strategy with --settings %d.",
            *(one.title, len(one.candidates), whole, whole),
        )
    return field


def _checked_benchmarks(suite: Suite, shared: Settings) -> list[tuple[str, Choice, Loaded]]:
    with loading_for(replace(shared, labelled=1 if 1 in suite.labelled else "all")):
        benchmarks = [_benchmark(one) for one in suite.benchmarks]
    _require_distinct("benchmarks", (title for title, *_ in benchmarks))
    for title, _, data in benchmarks:
        with concerning(title):  # Refuses a goal that does not suit it.
            for track in suite.labelled:
                check_scenario(replace(shared, labelled=track), data)
            recipe = data.table.recipe
            objective_for(
                recipe.target, suite.criterion, suite.budget, recipe.classes, recipe.favourable
            )
        for notice in data.table.notices:
            log.warning("%s: %s", title, notice)
    return benchmarks


def _require_distinct(kind: str, titles: Iterable[str]) -> None:
    for title, count in Counter(titles).items():
        if count > 1:
            raise ConfigError(f"Two {kind} are called {title!r}. Drop one, or give it a title.")
