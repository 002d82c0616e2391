"""Markdown tables, and the generated blocks of a page that hold them."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from lifelong_fair.safe_writes import write_text

NOTHING = "None is published."
_GENERATED = re.compile(r"(<!-- generated: ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def markdown(header: list[str], rows: Iterable[list[str]], text_columns: int) -> str:
    rule = "|---" * text_columns + "|--:" * (len(header) - text_columns) + "|"
    first, *rest = (f"| {' | '.join(row)} |" for row in (header, *rows))
    return "\n".join([first, rule, *rest])


def fill(page: Path, blocks: Mapping[str, str]) -> None:
    def filled(found: re.Match[str]) -> str:
        return f"{found[1]}{blocks.get(found[2], NOTHING)}\n{found[3]}"

    write_text(page, _GENERATED.sub(filled, page.read_text()))
