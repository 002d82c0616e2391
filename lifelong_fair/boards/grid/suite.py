"""What a grid or a leaderboard is asked to do: from keywords, flags or a suite's YAML."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, PositiveFloat, PositiveInt, with_config

from lifelong_fair import config
from lifelong_fair.config import Budget, Labelled, LoggerFactory, Project, Seed, Settings
from lifelong_fair.errors import ConfigError, unknown
from lifelong_fair.metrics.criteria import DEFAULT_BUDGET, PARITY, CriterionName
from lifelong_fair.options import as_json, instantiate, options_of
from lifelong_fair.readers.files.yaml_file import read_yaml
from lifelong_fair.registry import registered

SHARED = (
    *("lookahead", "order", "sensitive_input", "probes"),
    *("accelerator", "precision", "threads", "curves", "trust_version"),
    *config.SCENARIO,
)
"""The settings of `run` that a suite may give, for all its runs."""
MAX_SEEDS = 1000
_SUITES = files("lifelong_fair.configs") / "suites"
GRID_FILE = "grid.csv"
HEADLINE_SUITE, HEADLINE_PART = "core", "still"


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Part:
    """Some of a suite's benchmarks, by title. With `seeds`, they run on only that many of its own.

    Or all of them under other `options`, which is run only when it is asked for.
    """

    benchmarks: tuple[str, ...] = ()
    seeds: PositiveInt | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if bool(self.benchmarks) == bool(self.options) or (self.options and self.seeds):
            raise ValueError("a part has either benchmarks, and perhaps seeds, or options")


Parts = Mapping[str, Part]


def from_json(given: object) -> object:
    if not (isinstance(given, str) and given.lstrip().startswith("{")):
        return given
    try:
        return json.loads(given)
    except (RecursionError, ValueError) as error:
        raise ConfigError(f"{given:.200} is not valid JSON: {error}.") from None


def title_with(name: str, options: Mapping[str, Any]) -> str:
    """Of a strategy or a benchmark that was given none."""
    shown = ", ".join(f"{key}={as_json(value)}" for key, value in sorted(options.items()))
    return name.rpartition(".")[2] + (f"({shown})" if shown else "")


def plain_title(benchmark: Any) -> str | None:
    """Its title, if that is known without loading it."""
    given = benchmark if isinstance(benchmark, Mapping) else {"name": benchmark}
    if "title" in given:
        return str(given["title"])
    name = given.get("name")
    is_plain = given.keys() <= {"name", "folder"} and str(name) in registered("benchmark")
    return name if is_plain else None


def check_parts(parts: Parts, benchmarks: Iterable[Any], seeds: int) -> None:
    titles = list(filter(None, map(plain_title, benchmarks)))
    for name, part in parts.items():
        if name == "all":
            raise ConfigError("A part cannot be called 'all', which means every benchmark.")
        for title in (title for title in part.benchmarks if title not in titles):
            raise ConfigError(
                f"In the part {name!r}: {unknown('benchmark', title, titles)} One with options "
                "or from a file needs a title in the suite, to be named in a part."
            )
        if (part.seeds or 0) > seeds:
            raise ConfigError(f"The part {name!r} has {part.seeds} seeds, and its suite {seeds}.")


def kept_to(parts: Parts, benchmarks: Iterable[Any]) -> Parts:
    titles = set(map(plain_title, benchmarks))
    kept = {name: tuple(filter(titles.__contains__, p.benchmarks)) for name, p in parts.items()}
    return {name: replace(parts[name], benchmarks=own) for name, own in kept.items() if own}


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


MANY = BeforeValidator(_as_list)
_Count = Annotated[int, Field(ge=1, le=MAX_SEEDS)]


@dataclass(frozen=True, kw_only=True)
class Suite:
    """The runs of a grid.

    Parameters
    ----------
    benchmarks
        Names, module:Class or YAML files.
    strategies
        Names, module:Class or file.py:Class. With options, JSON such as
        '{"name": "faruli", "divergence": "q"}'.
    seeds
        How many, or several numbers to name them.
    first_seed
        Where a count of seeds starts.
    labelled
        Which tasks have labels: 1 for the first only, all, or both as a list.
    settings
        The most settings of each strategy, from its search_space. 1 runs its defaults.
    budget
        The gap that scores allow. Only a strategy that reads it is trained again for another.
    criterion
        What counts as fair. Only a strategy that reads it is trained again for another.
    parts
        Sets of the benchmarks that get a mean of their own, as JSON such as
        '{"census": {"benchmarks": ["adult", "dutch"], "seeds": 2}}'. A part with options in
        their place, such as {"label_delay": 3}, is the whole suite under those.
    part
        Keep to this one of the suite's parts. Those of core are still and shifting, and those
        of live are drifting, delay_3 and approved.
    """

    benchmarks: Annotated[tuple[Any, ...], MANY] = ()
    strategies: Annotated[tuple[Any, ...], MANY] = ()
    seeds: _Count | tuple[Seed, ...] = 3
    first_seed: Seed = 0
    labelled: Annotated[tuple[Labelled, ...], MANY] = (1,)
    settings: PositiveInt = 4
    budget: Budget = DEFAULT_BUDGET
    criterion: CriterionName = PARITY.name
    parts: Mapping[str, Part] = field(default_factory=dict)
    part: str | None = None

    @property
    def goal(self) -> dict[str, Any]:
        return {"criterion": self.criterion, "budget": self.budget}

    @property
    def seed_list(self) -> list[int]:
        if isinstance(self.seeds, int):
            return list(range(self.first_seed, self.first_seed + self.seeds))
        return sorted(set(self.seeds))

    def seeds_of(self, benchmark: str) -> list[int]:
        counts = (part.seeds for part in self.parts.values() if benchmark in part.benchmarks)
        return self.seed_list[: min(filter(None, counts), default=None)]


@dataclass(frozen=True, kw_only=True)
class Execution:
    """Where a grid's runs are done.

    Parameters
    ----------
    out
        The grid's folder. The same command again runs only what is missing.
    workers
        Runs at a time. The default is one per GPU or core; on Slurm, 20 array tasks.
    executor
        local or slurm.
    time_limit
        Seconds after which a run is stopped, and recorded as timed out.
    keep_models
        Keep each finished run's checkpoint and predictions. A ranking needs neither.
    progress
        Show a progress bar.
    """

    out: Path
    workers: PositiveInt | None = None
    executor: Literal["local", "slurm"] = "local"
    time_limit: PositiveFloat = 7200
    keep_models: bool = True
    progress: bool = False
    slurm: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Publishing:
    """What is ranked, and where it goes.

    Parameters
    ----------
    merge
        Other grids' folders or archives, whose records are copied in first.
    published
        Rank against the published records, without running their strategies. The default suite
        is then core and, unless benchmarks are named, its part still.
    show
        Rows to pick out beside your own. leaderboard.tex and W&B's mean curves then hold only
        these, and yours unless you name some of them.
    run
        Run what the suite lacks. Without, only rank what is there; with no suite, by default for
        the criterion and budget of the last ranking, or else of the runs.
    figures
        Also draw every figure of every board, which takes far longer than the ranking.
    wandb
        Log each run and the leaderboard to this W&B project; offline unless you are logged in.
    logger
        Log each run to another Lightning logger: csv, tensorboard, or module:function, which is
        given the run's name and returns one.
    """

    merge: Annotated[tuple[Path, ...], MANY] = ()
    show: Annotated[tuple[str, ...], MANY] = ()
    run: bool = True
    figures: bool = False
    wandb: Project | None = None
    logger: LoggerFactory | None = None
    published: bool = False


@dataclass(frozen=True)
class GridConfig:
    suite: Suite
    shared: Settings
    execution: Execution
    extra: Any = None


def grid_config(
    suite: str | Path | Mapping[str, Any] | None, given: Mapping[str, Any], extra: type = object
) -> GridConfig:
    """`given` overrides the suite, key by key. `extra` is a class of further options."""
    base = _read_suite(suite) if isinstance(suite, str | Path) else suite or {}
    base, given = _under_its_options(base, given)
    slurm: dict[str, Any] = {}
    merged: dict[str, Any] = {"slurm": slurm}
    for key, value in (*base.items(), *given.items()):
        name = str(key).replace("-", "_")
        if name.startswith("slurm."):
            slurm[name.removeprefix("slurm.")] = value
        elif name == "slurm" and isinstance(value, Mapping):
            slurm |= {str(option).replace("-", "_"): v for option, v in value.items()}
        else:
            merged[name] = value
    if merged.get("seeds") in (0, "0"):
        raise ConfigError("One number is a count of seeds, so seed 0 alone is --seeds 1.")
    names = [list(options_of(Suite)), SHARED, list(options_of(Execution)), list(options_of(extra))]
    for key in merged.keys() - set().union(*names):
        flags = [f"--{name}" for part in names for name in part]
        raise ConfigError(unknown("option", f"--{key}", flags))
    what, shared, where, more = ({k: merged[k] for k in part if k in merged} for part in names)
    if more.get("wandb") or more.get("logger"):
        shared.setdefault("curves", True)
    return GridConfig(
        _with_its_parts(instantiate(Suite, what), given),
        instantiate(Settings, shared),
        instantiate(Execution, where),
        instantiate(extra, more),
    )


def _under_its_options(
    base: Mapping[str, Any], given: Mapping[str, Any]
) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    """A part that has options is chosen by applying them, between the suite's and those `given`."""
    both = {**base, **given}
    chosen = instantiate(Suite, {key: both[key] for key in both.keys() & {"parts", "part"}})
    if (part := chosen.parts.get(chosen.part or "")) is None or not part.options:
        return base, given
    return {**base, **part.options}, {**given, "part": None}


def _with_its_parts(suite: Suite, given: Mapping[str, Any]) -> Suite:
    """Benchmarks and seeds that are `given` override those of a suite's parts too."""
    parts: Parts = {name: part for name, part in suite.parts.items() if part.benchmarks}
    if "parts" not in given and "benchmarks" in given:
        parts = kept_to(parts, suite.benchmarks)
    if "parts" not in given and "seeds" in given:
        parts = {name: replace(part, seeds=None) for name, part in parts.items()}
    if suite.benchmarks:  # A ranking alone needs none.
        check_parts(parts, suite.benchmarks, len(suite.seed_list))
    if suite.part is None:
        return replace(suite, parts=parts)
    if suite.part not in parts:
        with_options = [name for name, part in suite.parts.items() if part.options]
        raise ConfigError(unknown("part", suite.part, [*parts, *with_options]))
    titles = parts[suite.part].benchmarks
    kept = tuple(one for one in suite.benchmarks or titles if plain_title(one) in titles)
    if "benchmarks" in given and len(kept) < len(suite.benchmarks):
        raise ConfigError(
            f"Some of --benchmarks are not in the part {suite.part!r}. Drop them, or --part."
        )
    return replace(suite, benchmarks=kept, parts=kept_to(parts, kept))


def packaged_suites() -> dict[str, Path]:
    return {path.stem: path for path in Path(str(_SUITES)).glob("*.yaml")}


def _read_suite(source: str | Path) -> dict[str, Any]:
    """A YAML file, or a packaged suite by name. Its paths are relative to it."""
    path = config.find_yaml("suite", source, _SUITES)
    content = config.beside(path, read_yaml(path))
    for key, kind in (("benchmarks", "benchmark"), ("strategies", "strategy")):
        flattened = (
            config.beside(path, config.flat_keys({kind: one}))
            for one in _as_list(content.get(key) or [])
        )
        content[key] = [
            {"name" if k == kind else k.removeprefix(f"{kind}."): v for k, v in flat.items()}
            for flat in flattened
        ]
    if merge := content.get("merge"):
        content["merge"] = [path.parent / Path(str(one)).expanduser() for one in _as_list(merge)]
    return content
