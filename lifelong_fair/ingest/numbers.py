"""Numbers as people write them: decimal commas, thousands, currency and percent signs.

Babel must be told the locale, which a file does not give, and refuses $5, 12% and (30).
"""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from lifelong_fair.ingest.readings import Floats, Readings

_SPACES = " \t\u00a0\u202f\u2009\u200b\ufeff"
_ALSO_BLANK = {"none", "missing", "nil"}
_EITHER = r"[+-]?[1-9]\d{0,2}\.\d{3}"


def read_numbers(cells: pd.Series, blanks: Collection[str]) -> Readings:
    """Each cell under each decimal mark."""
    text = cells.astype("str").fillna("").str.strip(_SPACES).str.lower()
    blank = text.isin({*blanks, *_ALSO_BLANK}).to_numpy()
    text = text.mask(blank)
    plain = _plain(text)
    if plain is not None:
        without_point = np.where(text.str.contains(".", regex=False), np.nan, plain)
        return Readings({".": plain, ",": without_point}, blank)
    text = text.str.normalize("NFKC") if not text.str.isascii().all() else text
    for pattern, replacement in (
        ("\u2212|\u2013", "-"),
        (f"[{_SPACES}]*[$€£¥₹][{_SPACES}]*|^'", ""),
        (r"^\((.+)\)$", r"-\1"),
        (r"^(.*\d)-$", r"-\1"),
        (f"[{_SPACES}]*%$", "e-2"),
        (f"[{_SPACES}'\u2019]", " "),
    ):
        text = text.str.replace(pattern, replacement, regex=True)
    return Readings({".": _with_mark(text, ".", ","), ",": _with_mark(text, ",", ".")}, blank)


def _plain(text: pd.Series) -> Floats | None:
    """The fast path: every cell is a number as programs write it, and points are decimal."""
    try:
        values = _cast(text)
    except pa.ArrowInvalid:
        return None
    sample = text[text.str.contains(".", regex=False)].head(1000)
    return None if len(sample) and sample.str.fullmatch(_EITHER).all() else values


def _with_mark(text: pd.Series, mark: str, other: str) -> Floats:
    point, gap = re.escape(mark), f"[{other} ]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:(?:{gap}\d\d)*{gap}\d\d\d)+)"
    number = rf"[+-]?(?:(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[+-]?\d+)?|inf|infinity)"
    valid = text.where(text.str.fullmatch(number))
    return _cast(valid.str.replace(gap, "", regex=True).str.replace(mark, ".", regex=False))


def _cast(text: pd.Series) -> Floats:
    values: Floats = pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values
