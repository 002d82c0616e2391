"""What reading a table settles about its columns. A saved run reads new rows by the same."""

from dataclasses import dataclass, field
from typing import Literal

Unit = Literal["days", "yes or no"]
KnownYears = tuple[int, int, bool]
"""The first, the last, and whether their century was inferred from two digits alone."""


@dataclass(frozen=True)
class Conventions:
    """Each mapping is by a column's folded name.

    Attributes
    ----------
    marks
        The decimal mark, or the order of day, month and year.
    last_years
        The latest year that two digits stand for.
    units
        For numbers that were durations, or that were all 0 or 1.
    values
        The categories of a column that is not read as a number or a date.
    known_years
        Which years of new rows have a century that the column's own settle.
    rare_labels
        The label's values that only a few rows have.
    """

    marks: dict[str, str] = field(default_factory=dict)
    last_years: dict[str, int] = field(default_factory=dict)
    units: dict[str, Unit] = field(default_factory=dict)
    values: dict[str, list[str]] = field(default_factory=dict)
    known_years: dict[str, KnownYears] = field(default_factory=dict)
    rare_labels: list[str] = field(default_factory=list)
