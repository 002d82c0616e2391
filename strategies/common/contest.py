"""The base of methods in which an adversary tries to read the group."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn

from lifelong_fair import Batches, Rows, Schema, Step

from .adversaries import TaskAdversary, frozen, group_weights
from .audit import GAP_MEMORY, Audit
from .rehearsal import Rehearsing


class Contested(Rehearsing):
    """Shows its adversary every task that it has met, and tells it which is which.

    Parameters
    ----------
    gap_memory
        The most unlabelled rows kept for the adversary, spread over tasks and groups. With 0 it
        sees only the labelled rows and the current task's, and is not told the task.
    """

    implied_options: ClassVar[dict[str, Any]] = {"gap_memory": 0}
    gap_memory = GAP_MEMORY

    def __init__(self, gap_memory: NonNegativeInt = GAP_MEMORY, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gap_memory = gap_memory

    def build(self, schema: Schema) -> None:
        super().build(schema)
        if self.gap_memory:
            self.is_calm = True
            self.audit = Audit(schema.n_features, schema.n_groups, self.gap_memory)

    def build_adversary(self, hidden: Sequence[nn.Module], width: int) -> None:
        self.adversary: Any = (
            TaskAdversary(nn.Sequential(*hidden), width, self.n_groups)
            if self.gap_memory
            else nn.Sequential(*hidden, nn.Linear(width, self.n_groups))
        )

    def add_task(self, task: int) -> None:
        if isinstance(self.adversary, TaskAdversary):
            self.adversary.heads.grow_to(task + 1)

    def adversaries(self) -> list[nn.Module]:
        return [self.adversary]

    def audits(self, step: Step, count: int) -> list[Batches]:
        if not self.gap_memory:
            return super().audits(step, count)
        self.audit.add(step.rows, self.eval().logits)
        return [self.audit.batches(count)]

    def guesses(self, seen: Tensor, audits: Sequence[Rows], learns: bool = True) -> Tensor:
        """The adversary's logits for the group. Unless it `learns`, it gets no gradient."""
        if isinstance(self.adversary, TaskAdversary):
            ask = self.adversary if learns else self.adversary.frozen
            return ask(seen, torch.cat([rows.task for rows in audits]))
        guesses: Tensor = self.adversary(seen) if learns else frozen(self.adversary, seen)
        return guesses

    def audit_weights(self, audits: Sequence[Rows]) -> Tensor:
        if hasattr(self, "audit"):
            return self.audit.row_weights(Rows.concat(audits) if audits[1:] else audits[0])
        return group_weights(audits, self.n_groups)
