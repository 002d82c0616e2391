"""Domain adaptation by pseudo-labels, with no fairness."""

from typing import Annotated, Any

import torch
from pydantic import Field

from lifelong_fair import Batches, Needs, Rows, Step

from .common import Rehearsing
from .common.decisions import ANY_CLASSES, margin, predicted, top_share


class SelfTraining(Rehearsing):
    """Labels each new task's most confident rows itself, and trains on them with the kept ones.

    Parameters
    ----------
    trust_share
        The share of each predicted class that is trusted.
    """

    version = 1
    needs = Needs(targets=ANY_CLASSES)
    search_space = {"trust_share": (0.1, 0.3, 0.5, 0.8)}

    def __init__(
        self, trust_share: Annotated[float, Field(ge=0, le=1)] = 0.5, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.trust_share = trust_share

    @torch.no_grad()
    def labels_for(self, step: Step) -> Rows:
        unlabelled = step.rows[~step.rows.has_label]
        if not step.index or not len(unlabelled):
            return step.rows.labelled()
        logits = unlabelled.map(self.eval().logits)
        guessed = unlabelled.with_labels(predicted(logits))
        guessed = guessed[top_share(margin(logits), guessed.y, self.trust_share)]
        return Rows.concat([step.rows.labelled(), guessed])

    def audits(self, step: Step, count: int) -> list[Batches]:
        return []
