"""Oneto, Donini, Maurer and Pontil (2019), Learning Fair and Transferable Representations."""

import logging
import warnings
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from lifelong_fair import Encoder, Fit, Needs, Report, Schema, Step, Strategy, build_encoder

from .multitask.linear import Constraint, NothingToLearnWarning, fit_multitask
from .multitask.moments import Moments, Sample

log = logging.getLogger("lifelong_fair")


class FairMtl(Strategy):
    """Linear models of all tasks at once, on a representation with equal group means in each.

    Parameters
    ----------
    constraint
        hard, soft or none; outputs constrains each task's predictions instead. With many tasks
        the hard one leaves nothing to learn from.
    fairness_weight
        The soft constraint's weight. The default is 10, or 0.1 for a numeric label.
    regularization
        The paper's lambda, on standardised features and labels.
    rank
        The most directions in the representation.
    encoder
        A fixed map of the features, such as a pretrained network. It is not trained.
    """

    version = 1
    needs = Needs(
        offline=True,
        task_at_prediction=True,
        targets=("binary", "numeric"),
        ddp=False,
        pixels=False,
        weights=("centre", "representation", "weights", "intercepts"),
    )
    search_space = {"fairness_weight": (1.0, 10.0, 100.0, 1000.0)}

    def __init__(
        self,
        constraint: Constraint = "soft",
        fairness_weight: NonNegativeFloat | None = None,
        regularization: PositiveFloat = 0.01,
        rank: PositiveInt = 8,
        encoder: Encoder | None = None,
    ) -> None:
        super().__init__()
        self.constraint, self.fairness_weight = constraint, fairness_weight
        self.regularization, self.rank = regularization, rank
        self.encoder: Any = torch.nn.Identity if encoder is None else encoder

    def build(self, schema: Schema) -> None:
        self.encoder, _ = build_encoder(self.encoder, schema.n_features)
        self.binary = schema.target == "binary"

    @torch.no_grad()
    def learn(self, step: Step, fit: Fit) -> Report:
        step = step.completed()
        rows, y = step.rows, step.rows.y.double()
        # The stream is scaled by its first task, and the trace norm cares about scale in all.
        scaler = StandardScaler()
        x = scaler.fit_transform(self.eval().encoder(rows.x).double().numpy())
        unit = 1.0 if self.binary else float(rows.labelled().y.std())
        y = 2 * y - 1 if self.binary else y / unit
        sample = Sample(x, y.numpy(), rows.group.numpy(), rows.task.numpy())
        moments = Moments.of(sample, balanced=self.binary)
        default = 10.0 if self.binary else 0.1
        weight = default if self.fairness_weight is None else self.fairness_weight
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", NothingToLearnWarning)
            model = fit_multitask(moments, self.constraint, self.regularization, self.rank, weight)
        for warning in caught:
            log.warning("Warning: %s", warning.message)
        self.centre = torch.from_numpy(scaler.mean_)
        self.representation = torch.from_numpy(model.representation / scaler.scale_[:, None])
        self.weights = torch.from_numpy(unit * model.weights / scaler.scale_)
        self.intercepts = torch.from_numpy(unit * model.intercepts)
        return {
            "objective": model.objective,
            "largest_mean_difference": max(
                float(((c @ model.representation) ** 2).sum() ** 0.5) for c in moments.differences
            ),
            "warnings": [str(warning.message) for warning in caught],
        }

    def represent(self, x: Tensor, task: Tensor) -> Tensor | None:
        z: Tensor = (self.encoder(x).double() - self.centre) @ self.representation
        return z if z.shape[1] else None

    def forward(self, x: Tensor, task: Tensor) -> Tensor:
        centred: Tensor = self.encoder(x).double() - self.centre
        return (centred * self.weights[task]).sum(1) + self.intercepts[task]
