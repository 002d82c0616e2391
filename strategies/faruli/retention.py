"""The retained set R: which rows enter it, and which stay when it is full."""

import math

import torch
from torch import Tensor, nn

from lifelong_fair import Rows


def trust_top_share(confidence: Tensor, cell: Tensor, share: float) -> Tensor:
    """Mark the most confident `share` of each cell.

    With a cell per group and predicted label, each group keeps its positive rate. One threshold
    for all would undo the parity that training reached.
    """
    trusted = torch.zeros(len(cell), dtype=torch.bool)
    for value in cell.unique():
        members = (cell == value).nonzero().squeeze(1)
        ranked = members[confidence[members].argsort(descending=True, stable=True)]
        trusted[ranked[: round(share * len(members))]] = True
    return trusted


class RetainedSet(nn.Module):
    """At most `limit` rows. `truly_labelled` marks those whose label is not the model's own."""

    def __init__(self, n_features: int, limit: int) -> None:
        super().__init__()
        self.limit = limit
        none = torch.empty(0, dtype=torch.long)
        self.rows = Rows(torch.empty(0, n_features), torch.empty(0), none, none)
        self.truly_labelled = torch.empty(0, dtype=torch.bool)

    def add(self, rows: Rows, truly_labelled: Tensor) -> None:
        """Add rows. Over the limit, truly labelled ones keep at least half of the room."""
        rows = Rows.concat([self.rows, rows])
        true = torch.cat([self.truly_labelled, truly_labelled])
        n_true, n_own = int(true.sum()), int((~true).sum())
        true_room = min(n_true, max(math.ceil(self.limit / 2), self.limit - n_own))
        cell = rows.task * (int(rows.group.max()) + 1) + rows.group
        kept = torch.cat(
            [
                _spread(true.nonzero().squeeze(1), cell, true_room),
                _spread((~true).nonzero().squeeze(1), cell, self.limit - true_room),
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


def _spread(candidates: Tensor, cell: Tensor, room: int) -> Tensor:
    """Up to `room` of `candidates`, taken at random from each cell in turn."""
    shuffled = candidates[torch.randperm(len(candidates))]
    cells, order = cell[shuffled].sort(stable=True)
    turn = torch.empty_like(order)
    turn[order] = torch.arange(len(order)) - torch.searchsorted(cells, cells)
    return shuffled[turn.argsort(stable=True)[:room]]
