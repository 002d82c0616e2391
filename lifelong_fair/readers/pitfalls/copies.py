"""Finds the features that the label or the group can be read off.

A rule is made from one column and judged on rows of other people, since any column with a value
for each person would seem to tell everything about them.
"""

from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum

import numpy as np
import pandas as pd

from lifelong_fair.readers.columns.numbers import FEW_NUMBERS
from lifelong_fair.readers.doubts import GROUP_COPY, NEAR, Doubt, as_flag

# Balanced accuracies. An honest measurement comes closer to a label than an honest flag does.
NEAR_ACCURACY, CODE_ACCURACY, MEASURE_ACCURACY, PURE = 0.88, 0.93, 0.97, 0.99
NEAR_CORRELATION, COPY_CORRELATION = 0.95, 0.99
_SAMPLE, _FOLDS, _MIN_ROWS, _MOST_CODES = 20_000, 5, 10, 100


class Likeness(IntEnum):
    NONE, NEAR, COPY = range(3)


def copies_of(
    kind: str,
    targets: Sequence[np.ndarray],
    features: pd.DataFrame,
    task: np.ndarray,
    people: np.ndarray | None = None,
    has_classes: bool = True,
) -> Iterator[Doubt]:
    """The `targets` are the label, or the codes of each sensitive column."""
    known = pd.DataFrame(dict(enumerate(targets)), range(len(task)))
    # What tells the group only where everyone is of one group, as a school's kind, parts nobody.
    is_varied = known.groupby(task).transform("nunique") > 1 if kind == GROUP_COPY else True
    rows = np.flatnonzero((known.notna() & is_varied).any(axis=1))
    draw = np.random.PCG64(0).random_raw(len(rows))
    kept = draw / 2**64 < _SAMPLE / max(1, len(rows))
    rows, folds = rows[kept], ((draw if people is None else people[rows])[kept] % _FOLDS)
    judge = _to_classes if has_classes else _to_numbers

    def among(part: np.ndarray) -> dict[str, Likeness]:
        own, its_folds = [target[rows[part]] for target in targets], folds[part].astype(int)
        some = features.iloc[rows[part]] if part.sum() >= 2 * _MIN_ROWS else pd.DataFrame()
        return _judged(some, lambda column: max(judge(column, one, its_folds) for one in own))

    found = among(rows >= 0)
    # The model learns from the first task, and later ones may hide a copy that is there.
    if found and not (is_first := task[rows] == task[rows].min()).all():
        met, whole = (len(pd.unique(targets[0][part])) for part in (rows[is_first], rows))
        has_few = kind != GROUP_COPY and has_classes and 2 * met <= whole
        for name in (name for name, one in among(is_first).items() if one == Likeness.COPY):
            # A measurement may honestly part the first few classes of a class-incremental stream.
            is_honest = has_few and not is_coded(features[name].iloc[rows[is_first]], met)
            found[name] = max(found[name], Likeness.NEAR) if is_honest else Likeness.COPY
    for likeness, its_kind in ((Likeness.COPY, kind), (Likeness.NEAR, NEAR[kind])):
        if names := [name for name in found if found[name] == likeness]:
            advice = f"To do without, add {as_flag('--drop', names)}."
            yield Doubt(its_kind, tuple(names), advice, grave=its_kind == kind)


def _judged(features: pd.DataFrame, judge: Callable[[pd.Series], Likeness]) -> dict[str, Likeness]:
    found = {str(name): judge(column) for name, column in features.items()}
    for names, column in _one_hot_sets(features):
        if (together := judge(column)) > max(found[name] for name in names):
            found |= dict.fromkeys(names, together)
    return found


def is_coded(column: pd.Series, classes: int) -> bool:
    """Any other column is a measurement."""
    return bool(column.dtype == "category" or column.nunique() <= classes + 1)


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


def _to_classes(column: pd.Series, target: np.ndarray, folds: np.ndarray) -> Likeness:
    values, classes = pd.factorize(column)[0] + 1, pd.factorize(target)[0]
    is_code = is_coded(column, classes.max() + 1)
    if (is_code or values.max() <= FEW_NUMBERS) and _has_pure_values(values, classes, folds):
        return Likeness.COPY
    # In every way of dividing its rows into bins, bin 0 holds the blanks.
    ways = [values] * bool(is_code or values.max() <= _MOST_CODES)
    ways += [] if is_code else [_cut_as(column, classes)]
    found = [_by_blanks(values > 0, classes, folds)]
    for bins in ways:
        counts, guesses = _held_out(bins, classes, folds)
        # A blank may tell the class, or be a gap in a copy that does.
        found += [_likeness(counts[:, at:], guesses[:, at:], is_code) for at in (0, 1)]
    return max(found)


def _has_pure_values(values: np.ndarray, classes: np.ndarray, folds: np.ndarray) -> bool:
    """Whether half of each of two classes has a value of its own, as `paid` and `lost` are."""
    counts, guesses = _held_out(values, classes, folds, PURE, 2 * _MIN_ROWS)
    caught = (counts * (guesses[..., None] == np.arange(counts.shape[-1]))).sum(axis=0)
    missed = counts.sum(axis=0) - caught
    missed[missed.sum(axis=1).argmax()] = 0  # The commonest mixed value, as `open`, is a gap.
    return bool((caught.sum(axis=0) >= np.maximum(missed.sum(axis=0), _MIN_ROWS)).sum() >= 2)


def _by_blanks(is_filled: np.ndarray, classes: np.ndarray, folds: np.ndarray) -> Likeness:
    """A date of write-off tells the class even if only half of those written off have one."""
    if is_filled.all():
        return Likeness.NONE
    sizes, filled = np.bincount(classes), np.bincount(classes, is_filled)
    others = len(classes) - sizes
    is_own = (2 * filled >= sizes) & (filled.sum() - filled <= (1 - PURE) / 2 * others)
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
    bins: np.ndarray, classes: np.ndarray, folds: np.ndarray, share: float = 0.5, least: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Rows by fold, bin and class; and the class of over `share` of a bin in other folds, or -1."""
    shape = _FOLDS, bins.max() + 1, classes.max() + 1
    places = np.ravel_multi_index((folds, bins, classes), shape)
    counts = np.bincount(places, minlength=np.prod(shape)).reshape(shape)
    others = counts.sum(axis=0) - counts
    is_told = (others.max(-1) > share * others.sum(-1)) & (others.sum(-1) >= least)
    return counts, np.where(is_told, others.argmax(-1), -1)


def _accuracies(counts: np.ndarray, guesses: np.ndarray) -> tuple[float, float]:
    """Balanced: of all the classes, and of the one that is best told from the rest."""
    sizes, is_guessed = counts.sum(axis=(0, 1)), guesses[..., None] == np.arange(counts.shape[-1])
    others, is_large = sizes.sum() - sizes, sizes >= _MIN_ROWS
    if is_large.sum() < 2:
        return 0, 0
    right = (counts * is_guessed).sum(axis=(0, 1))
    wrong = (counts.sum(axis=-1, keepdims=True) * is_guessed).sum(axis=(0, 1)) - right
    misses, rows = np.array([[sizes - right, wrong], [sizes, others]])[..., is_large]
    return float(_at_least(misses[0], rows[0])), float(_at_least(misses, rows).max())


def _at_least(misses: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The mean accuracy, less two standard errors and half a miss: a few rows prove little."""
    error = np.sqrt((misses / rows).mean(0) * (1 / rows).sum(0)) / len(rows)
    return np.asarray(1 - ((misses + 0.5) / (rows + 0.5)).mean(0) - 2 * error)


def _likeness(counts: np.ndarray, guesses: np.ndarray, is_code: bool) -> Likeness:
    """A flag of one class is a one-hot copy. A measurement may honestly set one class apart."""
    of_all, of_one = _accuracies(counts, guesses)
    if is_code:
        return Likeness((of_one >= NEAR_ACCURACY) + (of_one >= CODE_ACCURACY))
    is_near = of_all >= NEAR_ACCURACY or of_one >= MEASURE_ACCURACY
    return Likeness(is_near + (of_all >= MEASURE_ACCURACY))


def _to_numbers(column: pd.Series, label: np.ndarray, folds: np.ndarray) -> Likeness:
    """By rank correlation, with the blanks as the lowest value and without them; or as bands."""
    as_classes = len(pd.unique(label)) <= FEW_NUMBERS
    least = _to_classes(column, label, folds) if as_classes else Likeness.NONE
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
    return max(least, Likeness((best >= NEAR_CORRELATION) + (best >= COPY_CORRELATION)))
