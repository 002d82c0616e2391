"""Numbers, durations and dates as people write them, read by every convention that they may follow.

Babel must be told the locale, which a file does not give, and refuses $5, 12% and (30).
dateutil and pandas guess cell by cell: told that the day is first, they read 2024-01-02 as
1 February and let 01/25/2024 pass. They also take Excel's Mar-24 for 24 March.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from lifelong_fair.errors import DataError

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
_SPACES = " \t\u00a0\u202f\u2009\u200b\ufeff"
_EITHER = r"[+-]?[1-9]\d{0,2}\.\d{3}"

_CLOCK = r"\d+:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?"
_AMOUNT = r"\d+(?:\.\d+)? ?(?:day|hour|hr|minute|min|second|sec)s?"
_ISO_DURATION = r"p(?:\d+d|(?:\d+d)?t(?:[\d.]+[hms])+)"
DURATION = re.compile(rf"-?(?:{_AMOUNT},? ?)+(?:\+?{_CLOCK})?|-?{_CLOCK}|-?{_ISO_DURATION}")

LAST_SHORT_YEAR = 2068
"""Two-digit years are first read as 1969 to this. Their column then settles the century."""
ORDERS = ("dmy", "mdy", "ymd")
_PERIODS = {"month": ("M", "%Y-%m"), "quarter": ("Q", "%Y-Q%q"), "year": ("Y", "%Y")}
_EPOCH = date(1970, 1, 1)
_EXCEL_EPOCH = (date(1899, 12, 30) - _EPOCH).days
_MONTHS = "january february march april may june july august september october november december"
_TIME = r"(?:t|,? +(?:at )?)\d{1,2}:\d\d.*$"
_FAR_DATE = re.compile(r"(\+\d{5,12}|-\d{4,12}|0000)-\d\d-\d\d")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b")
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)\b( of)?")


@dataclass(frozen=True)
class Readings:
    """A column's values under each convention; NaN where a cell does not fit it."""

    by_convention: dict[str, Floats]
    blank: Mask

    @property
    def failed(self) -> Mask:
        """Cells that fit none."""
        return np.asarray(np.isnan(self.values()) & ~self.blank)

    @property
    def possible(self) -> set[str]:
        """The conventions that fit every cell that any does."""
        readable = ~np.isnan(self.values())
        return {name for name, v in self.by_convention.items() if not np.isnan(v[readable]).any()}

    def ambiguous(self, among: Collection[str]) -> Mask:
        """Cells such as 1,234 and 01/02/2024, which two of the conventions read differently."""
        stacked = np.stack([self.by_convention[name] for name in among])
        return np.asarray(np.fmin.reduce(stacked) < np.fmax.reduce(stacked))

    def values(self, convention: str | None = None) -> Floats:
        """Each cell by `convention`, or by the first other that fits it."""
        values = self.by_convention[convention or next(iter(self.by_convention))]
        for other in self.by_convention.values():
            values = np.where(np.isnan(values), other, values)
        return values


def read_numbers(cells: pd.Series, blanks: Collection[str]) -> Readings:
    """Each cell under each decimal mark, with any thousands, currency and percent signs."""
    text = cells.astype("str").fillna("").str.strip(_SPACES).str.lower()
    blank = text.isin(blanks).to_numpy()
    text = text.mask(blank)
    plain = _plain_numbers(text)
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


def _plain_numbers(text: pd.Series) -> Floats | None:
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


def read_durations(cells: pd.Series, blanks: Collection[str]) -> Readings:
    """Each cell in days, if it is written as pandas, Excel or ISO 8601 writes a duration."""
    if cells.dtype.kind == "m":
        durations, blank = cells, cells.isna()
    else:
        text = cells.astype("str").fillna("").str.strip(_SPACES).str.lower()
        blank, text = text.isin(blanks), text.where(text.str.fullmatch(DURATION.pattern))
        text = text.str.replace(r"(hr|min|sec)s", r"\1", regex=True)
        # pandas reads PT1.5H as five hours, and PT100H as nothing.
        in_words = text.str.replace("[pt]", "", regex=True).str.replace("m", "min")
        text = text.mask(text.str.match("-?p"), in_words.str.replace("d", "day"))
        text = text.mask(text.str.count(":") == 1, text + ":00")
        durations = pd.to_timedelta(text, errors="coerce")
    days = durations.dt.total_seconds().to_numpy(np.float64, na_value=np.nan) / 86_400
    return Readings({"days": days}, blank.to_numpy())


def has_short_year(dates: pd.Series) -> Mask:
    """The dates without four digits in a row."""
    text = dates.astype("str").fillna("").str.lower().str.replace(_TIME, "", regex=True)
    short: Mask = ~text.str.contains(r"\d{4}").to_numpy(bool)
    return short


def read_dates(cells: pd.Series, blanks: set[str], bare_numbers: bool) -> Readings:
    """Each cell as days since 1970, under each order of day, month and year. Times are ignored.

    With `bare_numbers`, 2024, 202403, 2024.03, 20240315 and Excel's day numbers are dates too.
    """
    text = cells.astype("str").fillna("").str.strip().str.lower()
    codes, distinct = pd.factorize(text.str.replace(_TIME, "", regex=True))
    parsed = np.array([_parse_date(value, bare_numbers) for value in distinct]).reshape(
        -1, len(ORDERS)
    )
    return Readings(dict(zip(ORDERS, parsed[codes].T, strict=True)), text.isin(blanks).to_numpy())


def _parse_date(text: str, bare_numbers: bool) -> list[float]:
    text = _ORDINAL.sub("", _WEEKDAY.sub("", text))
    words, numbers = re.findall(r"[a-z]+", text), re.findall(r"\d+", text)
    days = np.nan
    if _FAR_DATE.fullmatch(text):
        with suppress(ValueError):
            days = float(np.datetime64(text.removeprefix("+"), "D").astype(np.int64))
    elif re.fullmatch(r"\d+(\.\d+)?", text):
        days = _bare_number(*numbers) if bare_numbers else np.nan
    elif words and re.fullmatch(r"[a-z\d\s.,/-]+", text):
        days = _with_month_name(words, numbers, text)
    elif re.fullmatch(r"\d{4}[/-]\d\d?|\d\d?[/-]\d{4}", text):
        month, year = sorted(numbers, key=len)
        days = _days(year, month, "1")
    elif len(numbers) == 3 and re.fullmatch(r"[\d\s./-]+", text):
        if len(numbers[0]) < 4:
            return [_days(*(numbers[order.index(part)] for part in "ymd")) for order in ORDERS]
        days = _days(*numbers)
    return [days] * len(ORDERS)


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


def _bare_number(digits: str, fraction: str = "0") -> float:
    if len(digits) == 5:
        return int(digits) + _EXCEL_EPOCH
    if int(fraction):
        # A spreadsheet turns 2024.10 into 2024.1.
        month, year = sorted([digits, fraction.ljust(2, "0")], key=len)
        return _days(year, month, "1")
    if len(digits) in (4, 6, 8):
        return _days(digits[:4], digits[4:6] or "1", digits[6:] or "1")
    return np.nan


def _days(year: str, month: str, day: str) -> float:
    if len(year) == 2:
        year = f"{19 if int(year) > LAST_SHORT_YEAR % 100 else 20}{year}"
    try:
        return (date(int(year), int(month), int(day)) - _EPOCH).days if len(year) == 4 else np.nan
    except (ValueError, OverflowError):
        return np.nan


def period_names(days: np.ndarray, period: str) -> pd.Categorical:
    """2024-03, 2024-Q1 or 2024, which sort in time order."""
    unit, form = _PERIODS[period]
    if len(far := days[(days < (date.min - _EPOCH).days) | (days > (date.max - _EPOCH).days)]):
        raise DataError(
            f"The task column has the date {far.astype('datetime64[D]')[0]}, and --period needs "
            "years from 1 to 9999. Mend or remove such rows."
        )
    periods = pd.Categorical(pd.DatetimeIndex(days.astype("datetime64[D]")).to_period(unit))
    return periods.rename_categories(periods.categories.strftime(form))
