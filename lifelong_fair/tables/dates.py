"""Dates as people write them. The time of day is ignored."""

import re
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from lifelong_fair.tables.readings import Readings

_EPOCH = date(1970, 1, 1)
_EXCEL_EPOCH = (date(1899, 12, 30) - _EPOCH).days
_MONTHS = "january february march april may june july august september october november december"
_TIME = r"(?:t|,? +(?:at )?)\d{1,2}:\d\d.*$"
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b")
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)\b( of)?")


@dataclass(frozen=True)
class _Parsed:
    """Days since 1970, if the day comes before the month, and if after it."""

    day_first: float = np.nan
    month_first: float = np.nan


def read_dates(cells: pd.Series, blanks: set[str], bare_numbers: bool) -> Readings:
    """Each cell as days since 1970, with the day first and with the month first.

    With `bare_numbers`, 2024, 202403, 20240315 and Excel's day numbers are dates too.
    """
    text = cells.astype("str").fillna("").str.strip().str.lower()
    codes, distinct = pd.factorize(text.str.replace(_TIME, "", regex=True))
    parsed = [_parse(value, bare_numbers) for value in distinct]
    day_first = np.array([one.day_first for one in parsed])[codes]
    month_first = np.array([one.month_first for one in parsed])[codes]
    return Readings({"dmy": day_first, "mdy": month_first}, text.isin(blanks).to_numpy())


def _parse(text: str, bare_numbers: bool) -> _Parsed:
    text = _ORDINAL.sub("", _WEEKDAY.sub("", text))
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return _certain(_bare_number(text.partition(".")[0])) if bare_numbers else _Parsed()
    if not re.fullmatch(r"[a-z\d\s.,/-]+", text):
        return _Parsed()
    words, numbers = re.findall(r"[a-z]+", text), re.findall(r"\d+", text)
    if words:
        return _certain(_with_month_name(words, numbers, text))
    if len(numbers) == 2 and 4 in map(len, numbers) and "," not in text:
        month, year = sorted(numbers, key=len)
        return _certain(_days(year, month, "1"))
    if len(numbers) != 3 or "," in text:
        return _Parsed()
    if len(numbers[0]) == 4:
        return _certain(_days(*numbers))
    first, second, year = numbers
    if "." in text:
        return _certain(_days(year, second, first))
    return _Parsed(_days(year, second, first), _days(year, first, second))


def _certain(days: float) -> _Parsed:
    return _Parsed(days, days)


def _with_month_name(words: list[str], numbers: list[str], text: str) -> float:
    months = [n for n, name in enumerate(_MONTHS.split(), 1) if name.startswith(words[0])]
    if len(words) > 1 or len(words[0]) < 3 or not months:
        return np.nan
    if len(numbers) == 1 and (len(numbers[0]) == 4 or re.fullmatch(r"[a-z]+-\d\d", text)):
        return _days(numbers[0], str(months[0]), "1")
    if len(numbers) != 2:
        return np.nan
    year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
    return _days(year, str(months[0]), day)


def _bare_number(digits: str) -> float:
    if len(digits) == 5:
        return int(digits) + _EXCEL_EPOCH
    if len(digits) in (4, 6, 8):
        return _days(digits[:4], digits[4:6] or "1", digits[6:] or "1")
    return np.nan


def _days(year: str, month: str, day: str) -> float:
    if len(year) == 2:
        year = f"{19 if int(year) > 68 else 20}{year}"
    try:
        return (date(int(year), int(month), int(day)) - _EPOCH).days if len(year) == 4 else np.nan
    except (ValueError, OverflowError):
        return np.nan


def period_names(days: np.ndarray, period: str) -> pd.Categorical:
    """2024-03, 2024-Q1 or 2024, which sort in time order."""
    codes, months = pd.factorize(days.astype("datetime64[D]").astype("datetime64[M]"))
    stamps = pd.DatetimeIndex(months)
    names = {
        "month": [f"{stamp.year}-{stamp.month:02}" for stamp in stamps],
        "quarter": [f"{stamp.year}-Q{stamp.quarter}" for stamp in stamps],
        "year": [str(stamp.year) for stamp in stamps],
    }[period]
    slots, categories = pd.factorize(pd.Index(names, dtype=str), sort=True)
    return pd.Categorical.from_codes(np.append(slots, -1)[codes], categories)
