"""Prints docs/api.md, from the docstrings of the names in ``lifelong_fair/__init__.pyi``.

It is plain Markdown, so that it reads the same in the repository and on the site.
"""

import ast
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

ROOT = Path(__file__).parents[2]
# By the start of the module that defines a name. The first that fits counts.
SECTIONS = {
    "Runs and results": ("api", "store", "registry", "tracking", "reproduction"),
    "Leaderboards and entries": ("boards",),
    "Writing a strategy": ("strategy", "checks", "options", "data.avalanche_import", "data.stream"),
    "Data": ("data", "readers"),
    "Trained models": ("deploy",),
    "Metrics": ("metrics",),
    "Errors": ("errors",),
}
INTRODUCTION = """\
# API reference

Every name here is at the top of the package: after `import lifelong_fair as lf`, `run` is `lf.run`.
The [tutorial](tutorial.md) shows them at work, and the [glossary](glossary.md) defines the terms.
For the options of a built-in strategy or benchmark, run `lifelong-fair list NAME`.

`make api` writes this page from the docstrings."""
_LISTS = ("parameters", "attributes", "returns", "raises")


def public_names() -> dict[str, str]:
    """Each with the module that defines it."""
    stub = ast.parse((ROOT / "lifelong_fair/__init__.pyi").read_text())
    imports = (node for node in stub.body if isinstance(node, ast.ImportFrom))
    return {alias.name: str(node.module) for node in imports for alias in node.names}


def page() -> str:
    package: Any = griffe.load("lifelong_fair", search_paths=[ROOT], allow_inspection=False)
    sections = defaultdict(list)
    for name, module in sorted(public_names().items(), key=lambda pair: pair[0].lower()):
        title = next(title for title, starts in SECTIONS.items() if module.startswith(starts))
        sections[title].append(package[f"{module}.{name}"])
    parts = [INTRODUCTION]
    for title in SECTIONS:
        links = ", ".join(f"[`{one.name}`](#{one.name.lower()})" for one in _first(sections[title]))
        parts += [f"## {title}", textwrap.fill(links, 100)]
        parts += (part for one in sections[title] for part in _described(one, one.name, "###"))
    return "\n\n".join(parts) + "\n"


def _first(members: list[Any]) -> list[Any]:
    """Names that differ only in case share an anchor, and lie next to each other."""
    return list({one.name.lower(): one for one in members}.values())


def _described(member: Any, name: str, heading: str) -> Iterator[str]:
    yield f"{heading} `{name}`"
    yield textwrap.indent(_signature(member), "    ")
    for section in member.docstring.parse("numpy", warnings=False) if member.docstring else ():
        yield from _section(section)
    for own in member.members.values() if member.is_class else ():
        if own.docstring and (not own.name.startswith("_") or own.name == "__call__"):
            yield from _described(own, f"{name}.{own.name}", "####")


def _signature(member: Any) -> str:
    if member.is_attribute:
        kind = f": {member.annotation}" if member.annotation else ""
        return f"{member.name}{kind}" + f" = {member.value}" * (member.value is not None)
    words, is_keyword_only = [], False
    for one in (one for one in member.parameters if one.name not in ("self", "cls")):
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(one.kind.value, "")
        words += ["*"] * (one.kind.value == "keyword-only" and not is_keyword_only)
        is_keyword_only |= stars == "*" or one.kind.value == "keyword-only"
        kind = f": {one.annotation}" if one.annotation else ""
        words.append(
            f"{stars}{one.name}{kind}" + f" = {one.default}" * bool(one.default and not stars)
        )
    returns = f" -> {member.returns}" if member.is_function and member.returns else ""
    if member.is_class and not words:
        return f"class {member.name}" + f"({', '.join(map(str, member.bases))})" * bool(
            member.bases
        )
    if len(line := f"{member.name}({', '.join(words)}){returns}") <= 90:
        return line
    return "\n".join([f"{member.name}(", *(f"    {word}," for word in words), f"){returns}"])


def _section(section: Any) -> Iterator[str]:
    kind = section.kind.value
    if kind in _LISTS:
        yield f"{kind.capitalize()}:"
        yield "\n".join(map(_item, _merged(section.value)))
    elif kind == "examples":
        yield "Example:"
        for part, text in section.value:
            yield textwrap.indent(text, "    ") if part.value == "examples" else _prose(text)
    else:
        yield _prose(section.value if kind == "text" else section.value.contents)


def _merged(items: list[Any]) -> Iterator[tuple[list[str], str]]:
    """Names that are documented together stay together."""
    by_text: dict[str, list[str]] = defaultdict(list)
    for item in items:
        names = getattr(item, "name", "") or str(item.annotation)
        by_text[item.description or f"`{item.annotation}`"] += names.split(", ")
    return ((names, text) for text, names in by_text.items())


def _item(item: tuple[list[str], str]) -> str:
    names, text = item
    line = ", ".join(f"`{name}`" for name in names) + f": {_prose(text)}" * (text != "`None`")
    style = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.fill(line, 100, initial_indent="- ", subsequent_indent="  ", **style)  # type: ignore[arg-type]


def _prose(text: str) -> str:
    return text.replace("``", "`")


if __name__ == "__main__":
    print(page(), end="")
