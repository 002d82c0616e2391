"""Training that is counted in epochs would be a handful of batches on a small table."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar

from lifelong_fair import Step, Strategy

SMALL_TASK_ROWS = 2000


class TrainsByEpochs(Strategy):
    """Gives a small first step as many batches as one of `small_task_rows` rows would get.

    Parameters
    ----------
    small_task_rows
        A first task with fewer labelled training rows is trained as long as one with this many.
    """

    implied_options: ClassVar[dict[str, Any]] = {"small_task_rows": 0}
    small_task_rows = SMALL_TASK_ROWS

    def idle_options(self, first_labels: int) -> Iterable[str]:
        return ["small_task_rows"] * (first_labels >= self.small_task_rows)

    def counted_rows(self, rows: int, is_first: bool) -> int:
        """Later steps start from a trained model, which a few rows should not pull far."""
        return max(rows, self.small_task_rows) if is_first else rows

    def batches_for(self, rows: int, is_first: bool) -> int:
        """For batches that are drawn with replacement."""
        return math.ceil(self.epochs * self.counted_rows(rows, is_first) / self.batch_size)

    def epochs_for(self, rows: int, step: Step) -> int:
        counted = self.counted_rows(rows, not step.index)
        own, wanted = math.ceil(rows / self.batch_size), math.ceil(counted / self.batch_size)
        return math.ceil(self.epochs * wanted / max(1, own))
