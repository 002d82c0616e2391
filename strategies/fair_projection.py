"""The constraint of Oneto et al., made lifelong: no row is kept."""

from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from lifelong_fair import Encoder, Fit, Needs, Rows, Schema, Step, Strategy, build_encoder

from .common.pools import MOST_UNPOOLED


class FairProjection(Strategy):
    """A linear model that ignores the directions in which any task's groups differ.

    Parameters
    ----------
    fairness_weight
        How firmly those directions are removed. A very large value is the hard constraint.
    ridge
        The ridge penalty of the least-squares classifier.
    encoder
        A fixed map of the features, such as a pretrained network. It is not trained.
    """

    version = 1
    needs = Needs(weights=("projection", "weights"), pixels=False)
    search_space = {"fairness_weight": (1.0, 10.0, 100.0, 1000.0)}

    def __init__(
        self,
        fairness_weight: NonNegativeFloat = 100.0,
        ridge: PositiveFloat = 0.01,
        encoder: Encoder | None = None,
    ) -> None:
        super().__init__()
        self.fairness_weight, self.ridge = fairness_weight, ridge
        self.encoder: Any = nn.Identity if encoder is None else encoder

    def build(self, schema: Schema) -> None:
        self.encoder, width = build_encoder(self.encoder, schema.n_features)
        # Per class, the sum of (x, 1)(x, 1)^T: all that least squares needs of the labelled rows.
        self.grams = torch.zeros(2, width + 1, width + 1, dtype=torch.float64)
        # Scaled so that D^T D is the sum over tasks of their rows times c c^T.
        self.differences = torch.zeros(0, width + 1, dtype=torch.float64)
        self.rows_seen = 0
        # The part of `grams` from each partly labelled task, which may come again with more.
        self.provisional: dict[int, Tensor] = {}

    def _inputs(self, x: Tensor) -> Tensor:
        return nn.functional.pad(self.encoder(x).double(), (0, 1), value=1.0)

    @torch.no_grad()
    def learn(self, step: Step, fit: Fit) -> None:
        step = step.completed()
        rows = step.rows
        x = self.eval()._inputs(rows.x)
        grams = torch.stack([x[rows.y == label].T @ x[rows.y == label] for label in (0, 1)])
        self.grams += grams - self.provisional.pop(step.task, 0)
        if step.estimated or (step.labelled and not rows.has_label.all()):
            self.provisional[step.task] = grams
        if not step.again:
            differences = len(x) ** 0.5 * _group_differences(x, rows)
            self.differences = torch.cat([self.differences, differences])
            self.rows_seen += len(x)
            if step.task >= MOST_UNPOOLED and len(self.differences) > 2 * x.shape[1]:
                # Fewer rows with the same D^T D.
                self.differences = torch.linalg.qr(self.differences, mode="r").R

        moments = self.grams / self.grams[:, -1:, -1:]
        penalised = torch.ones(x.shape[1], dtype=x.dtype).index_fill(0, torch.tensor(-1), 0)
        hessian = moments.mean(0) + self.ridge * penalised.diag()
        unfairness = self.differences.T @ self.differences / self.rows_seen
        self.projection = torch.linalg.solve(hessian + self.fairness_weight * unfairness, hessian)
        self.weights = torch.linalg.solve(hessian, (moments[1, -1] - moments[0, -1]) / 2)

    def represent(self, x: Tensor) -> Tensor:
        projected: Tensor = self._inputs(x) @ self.projection
        return projected

    def forward(self, x: Tensor) -> Tensor:
        scores: Tensor = self._inputs(x) @ (self.projection @ self.weights)
        return scores


def _group_differences(x: Tensor, rows: Rows) -> Tensor:
    """A vector per group, whose outer products sum to the mean of c c^T over pairs of groups.

    They are shrunk by their sampling error, so that noise does not use up directions.
    """
    members = [x[rows.group == group] for group in rows.group.unique()]
    members = [part for part in members if len(part) >= 2]
    if len(members) < 2:
        return x[:0]
    means = torch.stack([part.mean(0) for part in members])
    noise = torch.stack([part.var(0).sum() / len(part) for part in members]).mean()
    signal = (1 - noise / means.var(0).sum()).nan_to_num(0).clamp(min=0)
    return (means - means.mean(0)) * (2 * signal / (len(members) - 1)).sqrt()
