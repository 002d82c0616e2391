"""When two spellings are one value, or none. Features, labels, groups and tasks all go by this."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lifelong_fair.readers.sheet import fold, tidy

_PAIRS = (("0", "1"), ("no", "yes"), ("false", "true"), ("n", "y"), ("f", "t"))
TRUTHS = {word: bool(truth) for pair in _PAIRS for truth, word in enumerate(pair)}
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")
_DECIMAL = re.compile(r"(-?\d+)[.,](\d{1,2}|\d{4,})")
_NUMBER = re.compile(r"[+-]?\d*\.?\d+\+?")
_PADDING = re.compile(
    r"^0+(?=\d+$)|(?<=^\d{4}-\d\d-\d\d)[ t]00:00(?::00(?:\.0+)?)?$"
    # Not after a year, where 2024.10 is not 2024.1.
    r"|^(-?\d{1,3}\.\d*[1-9])0+$"
)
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


def spelling(value: object) -> str:
    """A value as text, in which 1.0 and 1,0 are 1, and 2,50 is 2.5."""
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return str(value.date())
    text = tidy(value)
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    if (decimal := _DECIMAL.fullmatch(text)) and "," in text:
        return f"{decimal[1]}.{decimal[2]}"
    return text


def unpadded(key: str) -> str:
    """Without what one program writes and another does not: 007 is 7, and 2.50 is 2.5."""
    return _PADDING.sub(r"\1", key) if "0" in key else key


def padded_apart(keys: Collection[str]) -> set[str]:
    """Those that differ from another in their padding alone."""
    uses = Counter(map(unpadded, keys))
    return {key for key in keys if uses[unpadded(key)] > 1}


def meanings(keys: Collection[str], apart: Collection[str] = ()) -> dict[str, str | bool]:
    """For each folded value of one column, what it stands for. `apart` keep their padding."""
    plain = {key: key if key in apart else unpadded(key) for key in keys}
    words = _truths_among(set(plain.values()))
    return {key: TRUTHS[value] if value in words else value for key, value in plain.items()}


def _truths_among(values: set[str]) -> set[str]:
    """Beside 2, 1 is a count; beside M, F is not false; beside SE, NO is Norway."""
    words, is_pure = {"false", "true"}, values <= TRUTHS.keys()
    if not any(_NUMBER.fullmatch(value) for value in values - {"0", "1"}):
        words |= {"0", "1"}
    if is_pure or {"no", "yes"} <= values:
        words |= {"no", "yes"}
    letters = {value for value in values if len(value) == 1 and value.isalpha()}
    for pair, in_full in (({"n", "y"}, {"no", "yes"}), ({"f", "t"}, {"false", "true"})):
        is_alone = letters in (pair, set("nyft")) or (is_pure and letters in ({"n"}, {"y"}, {"t"}))
        words |= pair if is_alone or in_full <= values else set()
    return words


def preferred(keys: Sequence[str], apart: Collection[str] = ()) -> dict[str, str]:
    """For each folded value, the one that it is shown as. `keys` has the commonest first."""
    meaning = meanings(keys, apart)
    truths = [key for key in keys if isinstance(meaning[key], bool)]
    # False beside True, even where 0 is commoner than False.
    partners = [key for pair in _PAIRS if set(pair) & set(truths[:1]) for key in pair]
    first: dict[str | bool, str] = {}
    for key in (*(key for key in partners if key in meaning), *keys):
        first.setdefault(meaning[key], key)
    return {key: first[meaning[key]] for key in keys}


def matches(known: Sequence[str], values: Sequence[str]) -> list[str | None]:
    """For each value, the one of `known` that it is: spelt alike, or else alone in its meaning."""
    exact, keys = {fold(name): name for name in known}, [fold(value) for value in values]
    meaning = meanings({*exact, *keys})
    alike: dict[str | bool, str | None] = {}
    for key, name in exact.items():
        alike[meaning[key]] = None if meaning[key] in alike else name
    return [exact.get(key) or alike.get(meaning[key]) for key in keys]


def values_by_company(spelt: Collection[str], among_codes: bool) -> set[str]:
    """The blank-looking cells of a column that its other cells show to be values.

    Beside + a - is a sign. With `among_codes`, NA beside EU and APAC is North America.
    """
    filled = {text for text in spelt if fold(text) not in BLANKS}
    found = _SIGNS & set(spelt) if filled & {"+", "++"} else set()
    is_coded = all(map(_CODE.fullmatch, filled)) and not filled & {"TRUE", "FALSE", "YES"}
    return found | ({REGION, "NAT"} & set(spelt) if among_codes and is_coded else set())


def natural_key(name: str) -> list[tuple[float, str]]:
    """Sorts by name, but with task 2 before task 10."""
    parts = re.findall(r"(^-?\d+(?:\.\d+)?$|\d+)|(\D+)", fold(name))
    return [*((float(digits or "inf"), text) for digits, text in parts), (-np.inf, name)]


@dataclass(frozen=True)
class Spelt:
    """A column's distinct cells as text, and each row's place among them; -1 for no cell."""

    texts: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, cells: pd.Series) -> "Spelt":
        codes, distinct = pd.factorize(cells)
        return cls([spelling(value) for value in distinct], codes)

    def values(self, blanks: Collection[str]) -> dict[str, str]:
        """By folded form and commonest first, the commonest spelling of each that is not blank."""
        counts = np.bincount(self.codes[self.codes >= 0], minlength=len(self.texts))
        shown: dict[str, str] = {}
        for at in sorted(range(len(self.texts)), key=lambda at: (-counts[at], self.texts[at])):
            if (key := fold(self.texts[at])) not in blanks:
                shown.setdefault(key, self.texts[at])
        return shown

    def named(self, names: Mapping[str, str]) -> pd.Categorical:
        """Categories in natural order. `names` are by folded form; any other cell is blank."""
        ordered = pd.Index(sorted(set(names.values()), key=lambda n: natural_key(fold(n))), str)
        slots = ordered.get_indexer([names.get(fold(text)) for text in self.texts])
        return pd.Categorical.from_codes(np.append(slots, -1)[self.codes], ordered)


def positions_in(known: Iterable[str], values: pd.Categorical) -> np.ndarray:
    """Each value's position in `known`, whatever its case; -1 if it is blank or not there."""
    index = pd.Index([fold(name) for name in known], dtype=object)
    slots = index.get_indexer([fold(name) for name in values.categories])
    positions: np.ndarray = np.append(slots, -1)[values.codes]
    return positions


def spelt_as(known: Iterable[str], values: pd.Categorical) -> pd.Categorical:
    """`values`, with those that are among `known` spelt as they are there."""
    names = {fold(name): name for name in known}
    return values.rename_categories(lambda name: names.get(fold(name), name))
