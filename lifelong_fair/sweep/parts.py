"""A suite's parts: sets of its benchmarks that are ranked on their own too."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import ConfigDict, Field, PositiveInt, with_config

from lifelong_fair.errors import ConfigError, unknown
from lifelong_fair.registry import registered


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Part:
    """`benchmarks` are titles. With `seeds`, they run on only that many of the suite's."""

    benchmarks: Annotated[tuple[str, ...], Field(min_length=1)]
    seeds: PositiveInt | None = None


Parts = Mapping[str, Part]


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
