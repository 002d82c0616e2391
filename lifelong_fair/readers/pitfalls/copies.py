"""Finds the features that the label or the group can be read off.

A rule is made from one column and judged on rows of other people, since any column with a value
for each person would seem to tell everything about them.
"""

from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum

import numpy as np
import pandas as pd

from lifelong_fair.metrics.kinds import KINDS
from lifelong_fair.readers.columns.numbers import FEW_NUMBERS
from lifelong_fair.readers.doubts import (
    GROUP_COPY,
    LABEL_COPY,
    NEAR_GROUP,
    NEAR_LABEL,
    Doubt,
    as_flag,
)
from lifelong_fair.readers.task_table import TaskTable

# Balanced accuracies. An honest measurement comes closer to a label than an honest flag does.
NEAR_ACCURACY, CODE_ACCURACY, MEASURE_ACCURACY, EXACT = 0.88, 0.93, 0.97, 0.99
NEAR_CORRELATION, COPY_CORRELATION = 0.95, 0.99
_SAMPLE, _FOLDS, _MIN_ROWS, _MOST_CODES = 20_000, 5, 10, 100


class Likeness(IntEnum):
    NONE, NEAR, COPY = range(3)


Judge = Callable[[pd.Series, np.ndarray], Likeness]


def label_copies(table: TaskTable) -> Iterator[Doubt]:
    rows, folds = _sample(~np.isnan(table.label), table.people)
    label, has_classes = table.label[rows], KINDS[table.recipe.target].has_classes
    classes, values = pd.factorize(label)

    def judge(column: pd.Series, folds: np.ndarray) -> Likeness:
        as_classes = has_classes or len(values) <= FEW_NUMBERS
        found = _to_classes(column, classes, folds) if as_classes else Likeness.NONE
        return found if has_classes else max(found, _to_numbers(column, label, folds))

    return _doubts(table.features.iloc[rows], folds, judge, LABEL_COPY, NEAR_LABEL)


def group_copies(
    features: pd.DataFrame,
    sensitive: Mapping[str, pd.Categorical],
    counted: np.ndarray,
    people: np.ndarray | None = None,
) -> Iterator[Doubt]:
    """Of any one of the `sensitive` columns, in the rows that `counted` marks."""
    rows, folds = _sample(counted, people)
    groups = [pd.factorize(column.codes[rows])[0] for column in sensitive.values()]

    def judge(column: pd.Series, folds: np.ndarray) -> Likeness:
        return max(_to_classes(column, classes, folds) for classes in groups)

    return _doubts(features.iloc[rows], folds, judge, GROUP_COPY, NEAR_GROUP)


def _sample(marked: np.ndarray, people: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Some of the rows, and a fold for each that keeps a person whole."""
    rows = np.flatnonzero(marked)
    draw = np.random.PCG64(0).random_raw(len(rows))
    kept = draw / 2**64 < _SAMPLE / max(1, len(rows))
    return rows[kept], ((draw if people is None else people[rows])[kept] % _FOLDS).astype(int)


def _doubts(
    features: pd.DataFrame, folds: np.ndarray, judge: Judge, copy: str, near: str
) -> Iterator[Doubt]:
    if len(features) < 2 * _MIN_ROWS:
        return
    found = {str(name): judge(column, folds) for name, column in features.items()}
    for names, column in _one_hot_sets(features):
        if (together := judge(column, folds)) > max(found[name] for name in names):
            found |= dict.fromkeys(names, together)
    for likeness, kind in ((Likeness.COPY, copy), (Likeness.NEAR, near)):
        if names := [name for name in found if found[name] == likeness]:
            advice = f"To do without, add {as_flag('--drop', names)}."
            yield Doubt(kind, tuple(names), advice, grave=kind == copy)


def _one_hot_sets(features: pd.DataFrame) -> Iterator[tuple[list[str], pd.Series]]:
    """Runs of flags of which no row has two, each as the one column that it was made from."""
    sets: list[tuple[list[str], np.ndarray]] = []
    for name, column in features.items():
        values = (column.cat.codes if column.dtype == "category" else column).to_numpy()
        if not ((is_on := values == 1) | (values == 0)).all():
            continue
        if not sets or sets[-1][1][is_on].any():
            sets.append(([], np.zeros(len(features), dtype=int)))
        names, codes = sets[-1]
        names.append(str(name))
        codes[is_on] = len(names)
    return ((names, pd.Series(codes, dtype="category")) for names, codes in sets if len(names) > 1)


def _to_classes(column: pd.Series, classes: np.ndarray, folds: np.ndarray) -> Likeness:
    """In every way of dividing its rows into bins, bin 0 holds the blanks."""
    values = pd.factorize(column)[0] + 1
    is_code = column.dtype == "category" or values.max() <= classes.max() + 2
    ways = [values] * bool(is_code or values.max() <= _MOST_CODES)
    ways += [] if is_code else [_cut_as(column, classes)]
    found = [_by_blanks(values > 0, classes, folds)]
    for bins in ways:
        counts, guesses = _held_out(bins, classes, folds)
        # A blank may tell the class, or be a gap in a copy that does. So may one other value.
        found += [_likeness(counts[:, at:], guesses[:, at:], is_code) for at in (0, 1)]
        if is_code:
            is_wrong = guesses[..., None] != np.arange(counts.shape[-1])
            rest = np.arange(counts.shape[1]) != (counts * is_wrong).sum(axis=(0, 2)).argmax()
            is_exact = _accuracies(counts[:, rest], guesses[:, rest])[0] >= EXACT
            found.append(Likeness(Likeness.COPY * is_exact))
    return max(found)


def _by_blanks(is_filled: np.ndarray, classes: np.ndarray, folds: np.ndarray) -> Likeness:
    """A date of write-off tells the class even if only half of those written off have one."""
    if is_filled.all():
        return Likeness.NONE
    sizes, filled = np.bincount(classes), np.bincount(classes, is_filled)
    others = len(classes) - sizes
    is_own = (2 * filled >= sizes) & (filled.sum() - filled <= (1 - EXACT) / 2 * others)
    if (is_own & (np.minimum(filled, others) >= 2 * _MIN_ROWS)).any():
        return Likeness.COPY
    return _likeness(*_held_out(is_filled.astype(int), classes, folds), is_code=True)


def _cut_as(column: pd.Series, classes: np.ndarray) -> np.ndarray:
    """Ranges that hold as many rows as the classes do, in the order of their mean ranks."""
    ranks = column.rank().to_numpy()
    is_filled = ~np.isnan(ranks)
    sizes = np.bincount(classes[is_filled])
    means = np.bincount(classes[is_filled], ranks[is_filled]) / np.maximum(sizes, 1)
    return np.where(is_filled, np.searchsorted(sizes[means.argsort()].cumsum(), ranks) + 1, 0)


def _held_out(
    bins: np.ndarray, classes: np.ndarray, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rows by fold, bin and class; and the class of most of a bin's rows in other folds, or -1."""
    shape = _FOLDS, bins.max() + 1, classes.max() + 1
    places = np.ravel_multi_index((folds, bins, classes), shape)
    counts = np.bincount(places, minlength=np.prod(shape)).reshape(shape)
    others = counts.sum(axis=0) - counts
    return counts, np.where(2 * others.max(-1) > others.sum(-1), others.argmax(-1), -1)


def _accuracies(counts: np.ndarray, guesses: np.ndarray) -> tuple[float, float]:
    """Balanced: of all the classes, and of the one that is best told from the rest."""
    sizes, is_guessed = counts.sum(axis=(0, 1)), guesses[..., None] == np.arange(counts.shape[-1])
    others, is_large = sizes.sum() - sizes, sizes >= _MIN_ROWS
    if is_large.sum() < 2:
        return 0, 0
    right = (counts * is_guessed).sum(axis=(0, 1))
    wrong = (counts.sum(axis=-1, keepdims=True) * is_guessed).sum(axis=(0, 1)) - right
    # Half a miss is added, so that a few rows cannot seem exact.
    caught, spared = right / (sizes + 0.5), (others - wrong) / (others + 0.5)
    return float(caught[is_large].mean()), float((caught + spared)[is_large].max() / 2)


def _likeness(counts: np.ndarray, guesses: np.ndarray, is_code: bool) -> Likeness:
    """A flag of one class is a one-hot copy. A measurement may honestly set one class apart."""
    of_all, of_one = _accuracies(counts, guesses)
    if is_code:
        return Likeness((of_one >= NEAR_ACCURACY) + (of_one >= CODE_ACCURACY))
    is_near = of_all >= NEAR_ACCURACY or of_one >= MEASURE_ACCURACY
    return Likeness(is_near + (of_all >= MEASURE_ACCURACY))


def _to_numbers(column: pd.Series, label: np.ndarray, folds: np.ndarray) -> Likeness:
    """By rank correlation, with the blanks as the lowest value and without them; or as bands."""
    bands, values = pd.factorize(column, use_na_sentinel=False)
    if len(values) <= FEW_NUMBERS:
        counts, guesses = _held_out(_cut_as(pd.Series(label), bands), bands, folds)
        if _accuracies(counts, guesses)[0] >= MEASURE_ACCURACY:
            return Likeness.COPY
    if is_category := column.dtype == "category":
        rows, codes = pd.Series(label, column.index, float), column.cat.codes.to_numpy()
        whole, own = rows.groupby(codes), rows.groupby([codes, folds])
        others = whole.transform("size") - own.transform("size")
        score = ((whole.transform("sum") - own.transform("sum")) / others).where(others > 0)
        score = score.fillna(label.mean())
    else:
        score, is_unusual = column.fillna(-np.inf), label != np.median(label)
        is_same = np.isclose(column, label, atol=0)[is_unusual]
        if is_same.sum() >= max(2 * _MIN_ROWS, CODE_ACCURACY * len(is_same)):
            return Likeness.COPY
    pairs = pd.DataFrame({"score": score, "label": label})
    views = (one for one in (pairs, pairs[column.notna()]) if len(one) >= 2 * _MIN_ROWS)
    found = np.nan_to_num([one.corr("spearman").to_numpy()[0, 1] for one in views])
    best = float(max(found if is_category else abs(found)))
    return Likeness((best >= NEAR_CORRELATION) + (best >= COPY_CORRELATION))
