"""Weka's and OpenML's ARFF files.

SciPy's reader refuses text columns. It and liac-arff both refuse a value that the header does
not list, which the published Law School file has.
"""

import re
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import TextIO

from lifelong_fair.errors import DataError
from lifelong_fair.readers.files.text import records_of
from lifelong_fair.readers.sheet import Record, tidy

_ATTRIBUTE = re.compile(r"""\s*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(\{?)""", re.IGNORECASE)
_TRAILING_REMARK = re.compile(r"""\s%[^'"\n]*$""")
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 100_000


def _is_remark(line: str) -> bool:
    return line.lstrip()[:1] in ("", "%")


def is_arff(file: TextIO) -> bool:
    first = next(dropwhile(_is_remark, file.readlines(_SAMPLE_CHARACTERS)), "")
    file.seek(0)
    return first.lstrip().lower().startswith(("@relation", "@attribute"))


def arff_records(file: TextIO, name: str) -> tuple[Iterator[Record], set[str]]:
    """The header and the rows, and the names of the columns that are declared as categories."""
    header, nominal, number = [], set(), 0
    for line in file:
        number += 1
        if line.strip().lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE.match(line):
            header.append(tidy(attribute[1].strip("'\"")))
            nominal |= {header[-1]} if attribute[2] else set()
    lines = ("" if _is_remark(line) else _TRAILING_REMARK.sub("", line) for line in file)
    sample = list(islice(lines, _SAMPLE_LINES))
    text = "".join(sample)
    if text.lstrip().startswith("{"):
        raise DataError(f"{name} is in ARFF's sparse format, which is not read. Save it as CSV.")
    quote = '"' if re.search(r'(?m)(^|,)\s*"', text) else "'"
    rows = records_of(chain(sample, lines), name, number + 1, quotechar=quote, escapechar="\\")
    return chain([(number, header)], rows), nominal
