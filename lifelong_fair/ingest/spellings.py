"""When two spellings are one value. Features, labels, groups and tasks all go by this."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import pandas as pd

from lifelong_fair.ingest.sheet import fold, tidy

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
