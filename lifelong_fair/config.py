"""A run's configuration, from keywords, flags or YAML."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BeforeValidator, Field, PositiveInt

from lifelong_fair.errors import ConfigError, first_line, listed
from lifelong_fair.options import instantiate

CONFIG_FORMAT = 1
DEFAULT_BUDGET = 0.05
_COMPONENTS = ("benchmark", "strategy")
_ONE_AS_TEXT = BeforeValidator(lambda value: 1 if value == "1" else value)


@dataclass(frozen=True)
class Settings:
    """Everything about a run but its benchmark and strategy. Each field is also a flag."""

    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    labelled: Annotated[Literal[1, "all"], _ONE_AS_TEXT] = 1
    lookahead: PositiveInt | Literal["all"] | None = None
    order: Literal["given", "shuffled"] = "given"
    sensitive_input: bool = False
    budget: Annotated[float, Field(gt=0, le=1)] = DEFAULT_BUDGET
    probes: bool = True
    devices: PositiveInt = 1
    accelerator: Literal["cpu", "gpu", "auto"] = "cpu"
    threads: PositiveInt = 1
    out: Path | None = None
    wandb: str | None = None
    progress: bool = False

    def recorded(self) -> dict[str, Any]:
        """The settings that can change a result; the others say only where it is shown."""
        names = [item.name for item in fields(self)]
        return {n: getattr(self, n) for n in names if n not in ("out", "wandb", "progress")}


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
    flat: dict[str, Any] = {}
    for layer in layers:
        flat |= _flattened(layer)
    choices = {}
    for kind in _COMPONENTS:
        if flat.get(kind) is None:
            raise ConfigError(f"--{kind} is required; `lifelong-fair list` shows the choices.")
        keys = [key for key in flat if key.startswith(f"{kind}.")]
        options = {key.removeprefix(f"{kind}."): flat.pop(key) for key in keys}
        choices[kind] = Choice(flat.pop(kind), options)
    return RunConfig(**choices, settings=instantiate(Settings, flat))


def _flattened(layer: Mapping[str, Any]) -> dict[str, Any]:
    """Turn ``strategy: {name: a, b: 1}`` into the flags' form, ``strategy`` and ``strategy.b``."""
    flat: dict[str, Any] = {}
    for key, value in layer.items():
        if key in _COMPONENTS and isinstance(value, Mapping):
            flat |= {key if name == "name" else f"{key}.{name}": v for name, v in value.items()}
        else:
            flat[key] = value
    return {str(key).replace("-", "_"): value for key, value in flat.items()}


def read_config(source: str | Path) -> dict[str, Any]:
    """Read a YAML file, or a packaged configuration by name."""
    packaged = {
        entry.name.removesuffix(".yaml"): Path(str(entry))
        for entry in files("lifelong_fair.configs").iterdir()
        if entry.name.endswith(".yaml")
    }
    path = Path(source) if Path(source).is_file() else packaged.get(str(source))
    if path is None:
        raise ConfigError(
            f"The config file {source} does not exist. Packaged ones: {listed(sorted(packaged))}."
        )
    content = read_yaml(path)
    version = content.pop("format_version", CONFIG_FORMAT)
    if version != CONFIG_FORMAT:
        raise ConfigError(
            f"{path} has format_version {version!r}, and this release reads {CONFIG_FORMAT}. "
            "Upgrade lifelong_fair."
        )
    return content


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML mapping in UTF-8, UTF-16 or Windows-1252."""
    try:
        raw = path.read_bytes()
        try:
            content = yaml.load(raw, _UniqueKeyLoader)
        except yaml.reader.ReaderError:
            content = yaml.load(raw.decode("cp1252"), _UniqueKeyLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ConfigError(f"{path} is not valid YAML, at line {line}: {error.problem}.") from error
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise ConfigError(f"{path} cannot be read: {first_line(error)}.") from error
    if not isinstance(content, dict):
        raise ConfigError(f"{path} must hold `key: value` lines, such as `strategy: faruli`.")
    return content


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML would let the last of two equal keys win in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)
