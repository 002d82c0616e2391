"""Which cells are blank, and when a cell that looks blank is a value."""

import re
from collections.abc import Collection

from lifelong_fair.ingest.sheet import fold

BLANKS = frozenset(
    {"", "?", "-", "--", ".", "\u2013", "\u2014", "na", "n/a", "n.a", "nan", "nat", "<na>", "null"}
    | {"\\n", "#n/a", "#na", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
)
BLANK_NUMBERS = frozenset({"none", "missing", "nil"})
"""Blank among numbers and durations. Among categories they are values."""
DASHES = frozenset({"-", "--", "\u2013", "\u2014"})
REGION = "NA"
"""R's blank, and also North America and Namibia."""
DOUBTFUL = frozenset(
    {*DASHES, "Na", "Nan", "NAN", "Nat", "NAT", "nat", "Null"}
    | {"None", "none", "NONE", "Nil", "nil", "NIL"}
)
"""As they are written, blanks that may as well be a name, a sign or a zero."""
_CODE = re.compile(r"[A-Z]{2,5}")
_SIGNS = {"-", "--"}


def values_by_company(spelt: Collection[str], among_codes: bool) -> set[str]:
    """The blank-looking cells of a column that its other cells show to be values.

    Beside + a - is a sign. With `among_codes`, NA beside EU and APAC is North America.
    """
    filled = {text for text in spelt if fold(text) not in BLANKS}
    found = _SIGNS & set(spelt) if filled & {"+", "++"} else set()
    is_coded = all(map(_CODE.fullmatch, filled)) and not filled & {"TRUE", "FALSE", "YES"}
    return found | ({REGION, "NAT"} & set(spelt) if among_codes and is_coded else set())
