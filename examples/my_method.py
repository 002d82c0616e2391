"""A whole strategy in one file. Run it with --strategy examples/my_method.py:MyMethod."""

import torch
from torch import Tensor, nn

import lifelong_fair as lf


class MyMethod(lf.Strategy):
    """A linear classifier that keeps its labelled rows, and evens out each task's mean scores."""

    search_space = {"fairness_weight": (0.3, 1.0, 3.0, 10.0)}
    learning_rate = 0.02

    def __init__(self, fairness_weight: float = 3.0, batches: int = 100) -> None:
        super().__init__()
        self.fairness_weight, self.batches = fairness_weight, batches

    def build(self, schema: lf.Schema) -> None:
        self.layer, self.n_groups = nn.Linear(schema.n_features, 1), schema.n_groups
        self.labelled = lf.Rows.empty(schema.n_features)

    def forward(self, x: Tensor) -> Tensor:
        return torch.squeeze(self.layer(x), 1)

    def learn(self, step: lf.Step, fit: lf.Fit) -> None:
        self.labelled = lf.Rows.concat([self.labelled, step.rows.labelled()])
        by_label = lf.Batches.balanced(self.labelled, self.labelled.y, 256, self.batches)
        by_group = lf.Batches.balanced(step.rows, step.rows.group, 256, self.batches)
        fit(self, lf.Batches.zip(by_label, by_group))

    def loss(self, batch: tuple[lf.Rows, lf.Rows]) -> Tensor:
        labelled, task = batch
        members = (task.group == torch.arange(self.n_groups, device=self.device)[:, None]).float()
        # Summed over devices, so that the loss is the same under DDP.
        totals = lf.sum_over_devices(members @ self(task.x).sigmoid())
        sizes = lf.sum_over_devices(members.sum(1))
        means = totals[sizes > 0] / sizes[sizes > 0]
        label_loss = lf.class_balanced_loss(self(labelled.x), labelled.y)
        return label_loss + self.fairness_weight * (means.max() - means.min())
