"""All that the linear methods need of the rows, gathered in one pass."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import helmert

from lifelong_fair import DataError, rows_by_task

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]
MAX_GRAM_CELLS = 100_000_000


@dataclass(frozen=True)
class Sample:
    """Encoded rows. `y` is NaN where there is no label; groups and tasks are numbers from 0."""

    x: Floats
    y: Floats
    group: Codes
    task: Codes

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, index: Codes | NDArray[np.bool_]) -> "Sample":
        return Sample(self.x[index], self.y[index], self.group[index], self.task[index])

    def members(self, n_tasks: int = 0) -> list[Codes]:
        """Each task's positions."""
        return rows_by_task(self.task, n_tasks)


@dataclass(frozen=True)
class Moments:
    """Sums by task, along the first axis.

    Attributes
    ----------
    x_mean, y_mean
        What the labelled rows were centred by; zero without an intercept.
    gram, cross, squares
        X^T X, X^T y and y^T y of the centred labelled rows.
    differences
        Per task, one vector c for each group beyond the first.
    variation
        X^T X of all rows about their own task's mean, summed over tasks.
    """

    n_labelled: int
    x_mean: Floats
    y_mean: Floats
    gram: Floats
    cross: Floats
    squares: Floats
    differences: list[Floats]
    variation: Floats

    @classmethod
    def of(
        cls, sample: Sample, n_tasks: int = 0, intercept: bool = True, balanced: bool = False
    ) -> "Moments":
        """With `balanced`, each value of the label weighs the same within its task."""
        members, width = sample.members(n_tasks), sample.x.shape[1]
        if len(members) * width**2 > MAX_GRAM_CELLS:
            raise DataError(
                f"{len(members):,} tasks x {width:,}^2 encoded columns is over the linear method's "
                f"limit of {MAX_GRAM_CELLS:,}. Leave out the columns with most categories."
            )
        means = np.zeros((len(members), width + 1))
        products = np.zeros((len(members), width + 1, width + 1))
        differences, variation = [], np.zeros((width, width))
        for task, index in enumerate(members):
            x, y = sample.x[index].astype(float, copy=False), sample.y[index]
            centred = x - x.mean(0) if len(x) else x
            differences.append(_group_differences(centred, sample.group[index]))
            variation += centred.T @ centred
            both = np.column_stack([x, y])[~np.isnan(y)]
            weights = _class_weights(both[:, -1]) if balanced else np.ones(len(both))
            if intercept and len(both):
                means[task] = weights @ both / len(both)
            scaled = (both - means[task]) * np.sqrt(weights)[:, None]
            products[task] = scaled.T @ scaled
        return cls(
            n_labelled=int((~np.isnan(sample.y)).sum()),
            x_mean=means[:, :-1],
            y_mean=means[:, -1],
            gram=np.ascontiguousarray(products[:, :-1, :-1]),
            cross=products[:, :-1, -1].copy(),
            squares=products[:, -1, -1].copy(),
            differences=differences,
            variation=variation,
        )

    @property
    def unfairness(self) -> Floats:
        """The mean of c c^T over the tasks that have a c."""
        stacked = np.concatenate(self.differences)
        return stacked.T @ stacked / max(1, sum(map(np.any, self.differences)))


def _class_weights(y: Floats) -> Floats:
    _, label, counts = np.unique(y, return_inverse=True, return_counts=True)
    return len(y) / (len(counts) * counts[label])


def _group_differences(x: Floats, group: Codes) -> Floats:
    """For two groups, the difference of their means.

    For more, orthonormal contrasts: differences from a first group would span the same space, but
    make the soft penalty depend on which group is first.
    """
    present = np.unique(group)
    if len(present) < 2:
        return x[:0]
    means = np.stack([x[group == code].mean(0) for code in present])
    contrasts: Floats = np.sqrt(2) * helmert(len(present)) @ means
    return contrasts
