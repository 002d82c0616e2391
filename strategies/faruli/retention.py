"""The retained set R: which rows enter it, and which stay when it is full."""

import math

import torch
from torch import Tensor, nn

from lifelong_fair import Rows, Step

from ..common.memory import outlasting, spread, task_group_cells


class RetainedSet(nn.Module):
    """At most `limit` rows. `truly_labelled` marks those whose label is not the model's own."""

    def __init__(self, n_features: int, limit: int) -> None:
        super().__init__()
        self.limit = limit
        self.rows = Rows.empty(n_features)
        self.truly_labelled = torch.empty(0, dtype=torch.bool)

    def make_way_for(self, step: Step) -> None:
        if step.again:
            stays = outlasting(self.rows, step)
            self.rows, self.truly_labelled = self.rows[stays], self.truly_labelled[stays]

    def add(self, rows: Rows, truly_labelled: Tensor) -> None:
        """Add rows. Over the limit, truly labelled ones keep at least half of the room."""
        rows = Rows.concat([self.rows, rows])
        true = torch.cat([self.truly_labelled, truly_labelled])
        n_true, n_own = int(true.sum()), int((~true).sum())
        true_room = min(n_true, max(math.ceil(self.limit / 2), self.limit - n_own))
        cell = task_group_cells(rows)
        kept = torch.cat(
            [
                spread(true.nonzero().squeeze(1), cell, true_room),
                spread((~true).nonzero().squeeze(1), cell, self.limit - true_room),
            ]
        ).sort()[0]
        self.rows, self.truly_labelled = rows[kept], true[kept]

    def counts(self) -> dict[str, object]:
        return {
            "total": len(self.rows),
            "truly_labelled": int(self.truly_labelled.sum()),
            "by_task": self.rows.task.bincount().tolist(),
            "by_group": self.rows.group.bincount().tolist(),
        }
