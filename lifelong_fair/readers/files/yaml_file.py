"""Reads the YAML that configs and benchmarks are written in."""

import re
from io import BytesIO
from pathlib import Path
from typing import Any

import yaml

from lifelong_fair import limits
from lifelong_fair.errors import ConfigError, first_line

YAML_FORMAT = 1
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    """Without YAML 1.1's surprises: NO, 2_1, 007 and 2024-01-01 stay text; no key comes twice."""

    yaml_implicit_resolvers = {
        None: [
            (f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{form})$"))
            for tag, form in _SCALARS.items()
        ]
    }

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = self._values = 0
        self._spans: dict[yaml.Node, tuple[int, int]] = {}
        self._deepest = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """An alias counts for all that it stands for, or ten lines could hold a billion values."""
        is_alias, start = self.check_event(yaml.AliasEvent), self.get_mark()
        values, deepest = self._values, self._deepest
        self._deepest = self._depth = self._depth + 1
        self._require_room(start)
        node = super().compose_node(parent, index)
        if is_alias:
            # One that is not measured yet lies inside itself.
            size, height = self._spans.get(node, (1, limits.YAML_DEPTH))
            self._values, self._deepest = values + size, self._depth + height
        else:
            self._values += 1
            self._spans[node] = self._values - values, self._deepest - self._depth
        self._require_room(start)
        self._depth, self._deepest = self._depth - 1, max(deepest, self._deepest)
        return node

    def _require_room(self, place: yaml.Mark) -> None:
        for count, limit, what in (
            (self._deepest, limits.YAML_DEPTH, "levels of nesting"),
            (self._values, limits.YAML_VALUES, "values, with those that its aliases repeat"),
        ):
            if count > limit:
                raise ValueError(
                    f"by line {place.line + 1} it has over {limit:,} {what}, the limit"
                )

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _encoding_of(raw: bytes) -> str:
    if raw.isascii() and 0 not in raw:
        return "ascii"
    from lifelong_fair.readers.files.decoding import text_encoding  # Late, since it is slow.

    return text_encoding(BytesIO(raw)) or "utf-8"


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML mapping in UTF-8, UTF-16 or Windows-1252, without its ``format_version``."""
    try:
        with path.open("rb") as file:
            raw = file.read(limits.YAML_BYTES + 1)
        if len(raw) > limits.YAML_BYTES:
            raise ValueError(f"it has over {limits.YAML_BYTES:,} bytes, the limit")
        text = raw.decode(_encoding_of(raw))
        # Text pasted from a web page has no-break spaces, which YAML takes for letters.
        content = yaml.load(text.replace("\u00a0", " "), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ConfigError(f"{path} is not valid YAML, at line {line}: {error.problem}.") from error
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise ConfigError(f"{path} cannot be read: {first_line(error)}.") from error
    if not isinstance(content, dict):
        raise ConfigError(f"{path} must hold `key: value` lines, such as `strategy: faruli`.")
    version = content.pop("format_version", YAML_FORMAT)
    if str(version) != str(YAML_FORMAT):
        raise ConfigError(
            f"{path} has format_version {version!r}, and this release reads {YAML_FORMAT}. "
            "Upgrade lifelong_fair."
        )
    return content
