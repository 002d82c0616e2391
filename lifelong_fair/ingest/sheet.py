"""One file's or one DataFrame's table, read a column at a time."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lifelong_fair.ingest.frames import with_far_dates_as_text

Record = tuple[int, list[str]]
"""A row of a file: its line number and its cells."""
_END_OF_FILE = "\x1a"
_INVISIBLE = re.compile("[\x00\u200b\u200e\u200f\u2060\ufeff]")


def tidy(text: object) -> str:
    """Text without stray spaces or invisible marks, and with its accents composed."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", str(text))).split())


def fold(text: object) -> str:
    """The form in which two spellings of one name are equal."""
    plain = unicodedata.normalize("NFKC", tidy(text)).casefold().replace("\u2019", "'")
    # A full stop after a word is punctuation, as in Adult's ">50K."
    return plain[:-1] if re.search(r"\w\.$", plain) else plain


def has_content(cell: str) -> bool:
    return bool(cell.strip()) and cell != _END_OF_FILE


@dataclass(frozen=True, eq=False)
class Sheet:
    """Columns of cells: text as the file has it, or already typed.

    Attributes
    ----------
    name : str
        What messages and ``predictions.parquet`` call it.
    read : callable
        Gives the column at a position in `header`.
    rows : array
        Each row's position among the source's data rows.
    lines : array, optional
        Each row's line in the file, for messages.
    task_name : str
        The task that its name stands for; empty for a lone DataFrame, which has no name.
    keys : sequence of str
        The columns that come from the names of its folders, such as ``site=north``.
    encoding : str, optional
        The text encoding that the user named, if it was read in that.
    excerpt : mapping
        By position, the first and last rows of a text file or workbook, and any that say "total".
    folder : Path
        Where the paths in its cells start from.
    """

    name: str
    header: Sequence[str]
    read: Callable[[int], pd.Series]
    rows: NDArray[np.int64]
    lines: NDArray[np.int64] | None = None
    delimiter: str = ""
    task_name: str = ""
    notices: list[str] = field(default_factory=list)
    keys: Sequence[str] = ()
    encoding: str | None = None
    excerpt: Mapping[int, list[str]] = field(default_factory=dict)
    folder: Path = Path()

    def where(self, position: int) -> str:
        if self.lines is None:
            return f"row {self.rows[position]} (from 0) of {self.name}"
        return f"line {self.lines[position]} of {self.name}"

    @classmethod
    def of_frame(
        cls, frame: pd.DataFrame, name: str, wanted: Collection[str], rows: pd.Index | None = None
    ) -> "Sheet":
        """A level of the index is a column too, if it alone has one of the `wanted` names."""
        positions = np.arange(len(frame)) if rows is None else rows.to_numpy(np.int64)
        lacking = set(map(fold, wanted)) - set(map(fold, frame.columns))
        if levels := [level for level in frame.index.names if level and fold(level) in lacking]:
            frame = frame.reset_index(levels)
        header = [tidy(column) for column in frame.columns]

        def read(at: int) -> pd.Series:
            return with_far_dates_as_text(frame.iloc[:, at].reset_index(drop=True))

        return cls(name, header, read, positions)
