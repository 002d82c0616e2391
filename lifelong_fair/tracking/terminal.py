"""Printing to the terminal."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    import pandas as pd


def plain_console(stderr: bool = False) -> Console:
    """A console that prints users' text as it is, and does not break lines in a log file."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width, console.soft_wrap = max(console.width, 120), True
    return console


def plain_table(headings: Mapping[str, bool], show_edge: bool = True) -> Table:
    """`headings` say whether each column is of text, which is set left."""
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False, show_edge=show_edge)
    for heading, is_text in headings.items():
        table.add_column(heading, justify="left" if is_text else "right", overflow="fold")
    return table


def print_frame(frame: "pd.DataFrame", text_columns: int) -> None:
    """The first `text_columns` are set left, and the rest right."""
    table = plain_table({name: at < text_columns for at, name in enumerate(frame)})
    for row in frame.itertuples(index=False):
        table.add_row(*map(str, row))
    plain_console().print(table)
