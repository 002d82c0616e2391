"""Tells when a column's numbers are in another unit, as salaries in thousands are."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from lifelong_fair.readers.doubts import OTHER_UNIT, Doubt
from lifelong_fair.readers.notations import Floats

FAR = 20
"""How many times larger or smaller than the typical one a value must be to count as far."""
LEAST_ROWS = 10
# One or two far values may be outliers, or codes.
_LEAST_FAR = 3
Limits = tuple[float, float]
"""The least and the greatest size that is not far, or two zeros if nothing is."""


def other_units(
    features: pd.DataFrame, task: np.ndarray, names: Sequence[object]
) -> Iterator[Doubt]:
    """Of the tasks after the first, which is number 0."""
    members = pd.Series(task).groupby(task).indices
    for name, column in features.select_dtypes("number").items():
        values = column.to_numpy(np.float64)
        limits = limits_of(values[task == 0])
        for at, rows in members.items():
            if far := other_unit(values[rows], limits):
                advice = f"It is {far} in {names[at]}. Give it in one unit."
                yield Doubt(OTHER_UNIT, (str(name),), advice, grave=True)
                break


def limits_of(*parts: Floats) -> Limits:
    """Far values are also beyond nearly all of each part's, which may be of two different kinds."""
    found = [own for own in map(_sizes, parts) if len(own)]
    if sum(map(len, found)) < LEAST_ROWS:
        return 0, 0
    least, typical, most = np.array([np.quantile(own, [0.02, 0.5, 0.98]) for own in found]).T
    return outwards(min(*least, *typical / FAR), max(*most, *typical * FAR))


def outwards(low: float, high: float) -> Limits:
    """To powers of two, which are nobody's own values."""
    return (
        2 ** float(np.floor(np.log2(low))) if low else 0,
        2 ** float(np.ceil(np.log2(high))) if high else 0,
    )


def other_unit(values: Floats, limits: Limits) -> str:
    """The words for how far most of them lie beyond the limits, if they do."""
    (low, high), sizes = limits, _sizes(values)
    for way, far in (("smaller", sizes[sizes < low]), ("larger", sizes[sizes > high])):
        is_most = len(far) >= max(0.75 * len(sizes), 0.01 * len(values))
        if high and is_most and len(np.unique(far)) >= _LEAST_FAR:
            return f"over {FAR} times {way}"
    return ""


def _sizes(values: Floats) -> Floats:
    """Zero is the same in every unit, and the commonest other value may be a placeholder."""
    sizes = np.abs(values[np.abs(values) > 0])
    distinct, counts = np.unique(sizes, return_counts=True)
    return sizes[sizes != distinct[counts.argmax()]] if len(distinct) < len(sizes) else sizes
