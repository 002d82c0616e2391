"""A run's configuration, from keywords, flags or YAML."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, PositiveInt

from lifelong_fair.errors import ConfigError, listed
from lifelong_fair.metrics.criteria import DEFAULT_BUDGET, PARITY, CriterionName
from lifelong_fair.options import Configurable, instantiate
from lifelong_fair.readers.files.yaml_file import read_yaml
from lifelong_fair.readers.roles import Roles

OWN_DATA = "lifelong_fair:OwnData"
FROM_AVALANCHE = "lifelong_fair:FromAvalanche"
# Short for benchmark.KEY.
DATA_KEYS = ("data", "sheet", "encoding", *(option.name for option in fields(Roles)))
HARDWARE = ("devices", "num_nodes", "accelerator", "precision")
UNRECORDED = ("wandb", "logger", "progress", "curves", "trust_version")
SCENARIO: dict[str, Any] = {
    "label_delay": None,
    "labels_of": "all",
    "scored": "end",
    "memory": None,
}
"""The settings that part one scenario from another, with their defaults."""
_COMPONENTS = ("benchmark", "strategy")
_PATH_KEYS = ("benchmark.data", "benchmark.folder", "benchmark.image_folder", "out")
_MODEL_KEYS = ("benchmark.image_model", "benchmark.text_model")
_PRECISIONS = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}
_SHORT_FORMS = BeforeValidator(lambda value: _PRECISIONS.get(str(value), value))
Labelled = Annotated[Literal[1, "all"], BeforeValidator(lambda v: 1 if v == "1" else v)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Budget = Annotated[float, Field(gt=0, le=1)]
LabelsOf = Annotated[
    Literal["all", "approved"] | Annotated[float, Field(gt=0, le=1)],
    AfterValidator(lambda value: "all" if value == 1 else value),
]
Size = Annotated[ByteSize, Field(gt=0), AfterValidator(int)]


def _check_project(name: str) -> str:
    if not name or set(name) & set("/\\#?%:"):
        raise ValueError("a W&B project's name holds none of /\\#?%: (WANDB_ENTITY names a team)")
    return name


def _check_logger(value: Any) -> Any:
    is_name = isinstance(value, str) and (value in ("csv", "tensorboard") or ":" in value)
    if not (is_name or callable(value) or hasattr(value, "log_metrics")):
        raise ValueError("give csv, tensorboard or module:function")
    return value


Project = Annotated[str, AfterValidator(_check_project)]
LoggerFactory = Annotated[Any, AfterValidator(_check_logger)]


@dataclass(frozen=True)
class Settings:
    """Everything about a run but its benchmark and strategy. Each field is also a flag.

    Parameters
    ----------
    seed
        Draws the split and everything random in training.
    labelled
        1: only the first task has labels. all: every task has them on arrival.
    lookahead
        How many pending tasks a strategy may choose among; 1 forbids re-ordering. The default
        is all, or 1 for tasks in time order.
    order
        The order in which tasks arrive after the first: given or shuffled.
    sensitive_input
        Add the group to the features. The run then counts as seeing it.
    budget
        The gap that fair_accuracy allows. A frontier area spans half to twice it.
    criterion
        What counts as fair.
    probes
        Measure probe_auc at the end.
    devices
        Processes to train with on each node, by DDP.
    num_nodes
        Machines to train on. torchrun or srun starts the command on each.
    accelerator
        cpu, gpu or auto.
    precision
        Of training: 32-true, bf16-mixed or, on a GPU, 16-mixed.
    threads
        CPU threads per process.
    out
        The run's folder. The same command again resumes it.
    wandb
        Log to this W&B project; offline unless you are logged in.
    logger
        Log to another Lightning logger: csv, tensorboard, or module:function, which is given the
        run's name and returns one. In Python, also a logger itself.
    progress
        Show a progress bar.
    curves
        Keep what the strategy logs in the run's folder, to be logged later. With a logger, it is
        kept anyway.
    approval_rate
        The share of each task that gets the favourable outcome, such as 0.3. Only a strategy
        that can meet it, as the corrections do, is accepted.
    all_rows
        Train a final model on every row. None is held out, so the run has no figures.
    trust_version
        Reuse a strategy's stored runs although its code was edited since, under one version.
    label_delay
        A later task's labels come this many steps after its rows. Tasks then keep their order.
    labels_of
        Which late labels ever come: all, approved (those of the rows to which the strategy gave
        the favourable outcome), or a random share such as 0.2.
    scored
        end: every task, by the last model. live: each later task, by the model of its own step.
        seen: at each step the tasks so far as one, and then the mean over steps.
    memory
        The most that a strategy may carry from one step to the next, such as 8MB.
    """

    seed: Seed = 0
    labelled: Labelled = 1
    lookahead: PositiveInt | Literal["all"] | None = None
    order: Literal["given", "shuffled"] = "given"
    sensitive_input: bool = False
    budget: Budget = DEFAULT_BUDGET
    probes: bool = True
    devices: PositiveInt = 1
    num_nodes: PositiveInt = 1
    accelerator: Literal["cpu", "gpu", "auto"] = "cpu"
    precision: Annotated[Literal["32-true", "bf16-mixed", "16-mixed"], _SHORT_FORMS] = "32-true"
    threads: PositiveInt = 1
    out: Path | None = None
    wandb: Project | None = None
    logger: LoggerFactory | None = None
    progress: bool = False
    criterion: CriterionName = PARITY.name
    curves: bool = False
    approval_rate: Annotated[float, Field(gt=0, lt=1)] | None = None
    all_rows: bool = False
    trust_version: bool = False
    label_delay: PositiveInt | None = None
    labels_of: LabelsOf = "all"
    scored: Literal["end", "live", "seen"] = "end"
    memory: Size | None = None

    @property
    def scenario(self) -> dict[str, Any]:
        """Those of `SCENARIO` that are set."""
        return {n: getattr(self, n) for n, unset in SCENARIO.items() if getattr(self, n) != unset}

    @property
    def keeps_order(self) -> bool:
        """Every strategy must then meet the tasks in one order, or their figures would differ."""
        return self.label_delay is not None or self.scored != "end"

    def recorded(self) -> dict[str, Any]:
        """The settings that can change a result. The others say where it is kept and shown."""
        names = [item.name for item in fields(self)]
        return {n: getattr(self, n) for n in names if n not in ("out", *UNRECORDED)}


@dataclass(frozen=True)
class Choice:
    """A benchmark or strategy as the user gave it: a name, class or object, and its options."""

    what: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class RunConfig:
    benchmark: Choice
    strategy: Choice
    settings: Settings


def merge_config(*layers: Mapping[str, Any]) -> RunConfig:
    """Combine configurations; a later one overrides an earlier one, key by key."""
    flat = {key: value for layer in layers for key, value in flat_keys(layer).items()}
    benchmark, strategy = _pop_choice(flat, "benchmark"), _pop_choice(flat, "strategy")
    return RunConfig(benchmark, strategy, instantiate(Settings, flat))


def benchmark_config(layer: Mapping[str, Any]) -> tuple[Choice, Settings]:
    """Like `merge_config`, for a stream without a strategy."""
    flat = flat_keys(layer)
    return _pop_choice(flat, "benchmark"), instantiate(Settings, flat)


def strategy_config(layer: Mapping[str, Any]) -> Choice:
    """The strategy alone."""
    return _pop_choice(flat_keys(layer), "strategy")


def _pop_choice(flat: dict[str, Any], kind: str) -> Choice:
    keys = [key for key in flat if key.startswith(f"{kind}.")]
    options = {key.removeprefix(f"{kind}."): flat.pop(key) for key in keys}
    what = flat.pop(kind, None)
    if kind == "benchmark":
        if isinstance(what, str | Path) and Path(what).suffix.lower() in (".yaml", ".yml"):
            what, options = OWN_DATA, _read_benchmark(Path(what)) | options
        elif hasattr(what, "streams"):
            what, options = FROM_AVALANCHE, {"scenario": what, **options}
        elif hasattr(what, "shape") and not isinstance(what, type | Configurable):
            raise ConfigError(
                "A table is not a benchmark. Give it as data=, with label= and the rest."
            )
        elif what is None and "data" in options:
            what = OWN_DATA
        elif isinstance(what, str) and ":" not in what and "data" in options:
            raise ConfigError("Give either --benchmark or --data, not both.")
    if what is None:
        either = " (or --data)" if kind == "benchmark" else ""
        raise ConfigError(f"--{kind}{either} is required; `lifelong-fair list` shows the choices.")
    return Choice(what, options)


def flat_keys(layer: Mapping[str, Any]) -> dict[str, Any]:
    """Turn ``strategy: {name: a, b: 1}`` into the flags' form, ``strategy`` and ``strategy.b``."""
    flat: dict[str, Any] = {}
    for key, value in layer.items():
        if key in _COMPONENTS and isinstance(value, Mapping):
            flat |= {key if name == "name" else f"{key}.{name}": v for name, v in value.items()}
        else:
            flat[key] = value
    flat = {str(key).replace("-", "_"): value for key, value in flat.items()}
    return {f"benchmark.{key}" if key in DATA_KEYS else key: value for key, value in flat.items()}


def as_flags(settings: Mapping[str, Any]) -> str:
    """For a message, as they would be typed."""
    return " ".join(f"--{name.replace('_', '-')} {value}" for name, value in settings.items())


def read_config(source: str | Path) -> dict[str, Any]:
    """Read a YAML file, or a packaged configuration by name. Its paths are relative to it."""
    path = find_yaml("config", source, files("lifelong_fair.configs"))
    return beside(path, flat_keys(read_yaml(path)))


def find_yaml(kind: str, source: str | Path, package: Traversable) -> Path:
    packaged = {
        entry.name.removesuffix(".yaml"): Path(str(entry))
        for entry in package.iterdir()
        if entry.name.endswith(".yaml")
    }
    path = Path(source) if Path(source).is_file() else packaged.get(str(source))
    if path is None:
        raise ConfigError(
            f"The {kind} file {source} does not exist. Packaged ones: {listed(sorted(packaged))}."
        )
    return path


def _read_benchmark(path: Path) -> dict[str, Any]:
    """The options in a YAML benchmark, whose keys are those of `OwnData`, and ``name``."""
    content = read_yaml(path)
    content.setdefault("title", content.pop("name", path.stem))
    flat = beside(path, flat_keys({"benchmark": content}))
    return {key.removeprefix("benchmark."): value for key, value in flat.items()}


def beside(path: Path, flat: dict[str, Any]) -> dict[str, Any]:
    """`flat`, with its paths relative to the file that they were read from."""
    for key, value in flat.items():
        is_yaml = key == "benchmark" and str(value).lower().endswith((".yaml", ".yml"))
        is_code = key in _COMPONENTS and ".py:" in str(value)
        is_model = key in _MODEL_KEYS and (path.parent / str(value)).is_dir()
        if isinstance(value, str) and (is_yaml or is_code or is_model or key in _PATH_KEYS):
            flat[key] = str(path.parent / Path(value).expanduser())
    return flat
