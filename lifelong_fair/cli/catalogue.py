"""What ``lifelong-fair list`` prints."""

import inspect
import json
import sys
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.table import Table

import lifelong_fair
from lifelong_fair.errors import ConfigError, listed, unknown
from lifelong_fair.options import REQUIRED, as_json, option_help, options_of, resolved_options
from lifelong_fair.registry import (
    APPROVAL_RATE,
    DEFAULTS,
    Kind,
    catalogue,
    find_class,
    registered,
    require_subclass,
)
from lifelong_fair.tracking.terminal import plain_console

_HEADINGS: dict[Kind, str] = {"strategy": "strategies", "benchmark": "benchmarks"}


def print_catalogue(name: str | None) -> None:
    console = plain_console()
    kinds = [kind for kind, heading in _HEADINGS.items() if name in (None, heading)]
    for kind in kinds:
        console.print(_HEADINGS[kind].capitalize(), style="bold underline")
        for entry, points in registered(kind).items():
            paths = listed(point.value for point in points)
            _print_entry(console, entry, catalogue().get(paths, {"summary": f"a plug-in, {paths}"}))
        console.print()
    if name is None or kinds:
        console.print("`lifelong-fair list NAME` imports one, and shows its options.")
        return
    matches = [kind for kind in _HEADINGS if name in registered(kind)]
    if ":" in name:
        matches = ["strategy" if hasattr(find_class("strategy", name), "needs") else "benchmark"]
    if not matches:
        names = [entry for kind in _HEADINGS for entry in registered(kind)]
        raise ConfigError(unknown("strategy or benchmark", name, names))
    for kind in matches:
        cls = _checked_class(kind, name)
        _print_entry(console, name, _describe(kind, cls))
        console.print("\nOptions", style="bold")
        console.print(_two_columns(_options(kind, cls)))


def built_ins() -> dict[str, dict[str, str]]:
    """What the `catalogue` must hold, by import path."""
    return {
        point.value: _describe(kind, _checked_class(kind, name)) | {DEFAULTS: _defaults(kind, name)}
        for kind in _HEADINGS
        for name, (point, *_) in registered(kind).items()
        if point.value.startswith("lifelong_fair.")
    }


def _defaults(kind: Kind, name: str) -> str:
    """A strategy's include its ``search``."""
    from lifelong_fair.boards.grid.plan import search_of  # Late: it imports torch.

    defaults = resolved_options(_checked_class(kind, name)())
    if kind == "strategy":
        defaults["search"] = [one.setting for one in search_of(name, sys.maxsize).candidates]
    return json.dumps(defaults)


def _checked_class(kind: Kind, name: str) -> Any:
    cls = find_class(kind, name)
    base = lifelong_fair.Strategy if kind == "strategy" else lifelong_fair.Benchmark
    require_subclass(kind, base, cls, name)
    return cls


def _describe(kind: Kind, cls: Any) -> dict[str, str]:
    facts = _needs(cls) if kind == "strategy" else _about(cls.about)
    return {"summary": inspect.cleandoc(cls.__doc__ or "").partition("\n")[0], **dict(facts)}


def _print_entry(console: Console, name: str, description: dict[str, str]) -> None:
    console.print(f"\n{name}", style="bold", end="")
    console.print(f": {description['summary']}")
    facts = (item for item in description.items() if item[0] not in ("summary", DEFAULTS))
    console.print(_two_columns(facts))


def _two_columns(rows: Iterator[tuple[str, str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for key, value in rows:
        if value:
            table.add_row(f"  {key}", value)
    return table


def _needs(cls: Any) -> Iterator[tuple[str, str]]:
    needs = cls.needs
    yield "version", str(vars(cls).get("version", ""))
    seen = {"features": True, "task": needs.task_at_prediction, "group": needs.group_at_prediction}
    yield "predicts from", ", ".join(name for name, used in seen.items() if used)
    yield "labels", ", ".join(needs.targets)
    yield "pixels", "" if needs.pixels else "not served"
    yield APPROVAL_RATE, "can be set" if needs.approval_rate else ""
    yield "later labels", "all at once (offline)" if needs.offline else needs.later_labels
    yield "devices", "any number" if needs.ddp else "one"


def _about(about: Any) -> Iterator[tuple[str, str]]:
    if sizes := about.task_sizes:
        spread = f"{min(sizes):,} to {max(sizes):,} rows each"
        yield "tasks", f"{len(sizes)}; {spread}, {sizes[0]:,} in the first, {sum(sizes):,} in all"
    yield "groups", ", ".join(f"{group} {share:.1%}" for group, share in about.group_shares.items())
    for fact in ("source", "licence", "citation", "weaknesses"):
        yield fact, getattr(about, fact)


def _options(kind: Kind, cls: type) -> Iterator[tuple[str, str]]:
    helps = option_help(cls)
    for name, option in options_of(cls).items():
        default, note = as_json(option.default), ""
        if option.default is REQUIRED:
            note = "Required."
        elif default not in (None, [], {}) and not str(default).startswith("<"):
            note = f"Default: {default}."
        yield f"--{kind}.{name}", f"{helps.get(name, '')} {note}".strip() or " "


if __name__ == "__main__":
    print(json.dumps(built_ins(), indent=2))
