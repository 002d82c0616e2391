"""Runs Avalanche's own strategies, unchanged, on a labelled stream."""

import warnings
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import torch
from pydantic import ImportString, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from lifelong_fair import (
    ConfigError,
    Encoder,
    Fit,
    Needs,
    Schema,
    Step,
    as_experience,
    build_encoder,
    class_balanced_loss,
    log_curves,
    mlp,
)

from .common.classifier import SMALL_TASK_ROWS, TrainsByEpochs
from .common.decisions import ANY_CLASSES
from .common.memory import KEPT_ROWS


class AvalancheBase(TrainsByEpochs):
    """Subclass it and write `create`. Avalanche's own loop trains, on the CPU.

    Parameters
    ----------
    encoder
        Maps features to the representation. The default is one hidden layer of 64 units, which
        on pixels follows convolutions.
    epochs
        Passes over each task.
    batch_size
        Rows per batch.
    learning_rate
        Adam's step size.
    """

    version = 1
    needs = Needs(later_labels="required", targets=ANY_CLASSES, ddp=False, resumable=False)

    def __init__(
        self,
        encoder: Encoder = mlp,
        epochs: PositiveInt = 5,
        batch_size: PositiveInt = 256,
        learning_rate: PositiveFloat = 3e-3,
        small_task_rows: NonNegativeInt = SMALL_TASK_ROWS,
    ) -> None:
        super().__init__()
        self.encoder: Any = encoder
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate
        self.small_task_rows = small_task_rows
        self.learner: Any = None

    def create(self, **common: Any) -> Any:
        """The Avalanche strategy, given its model, optimizer, criterion and training arguments."""
        raise NotImplementedError

    def build(self, schema: Schema) -> None:
        self.encoder, width = build_encoder(self.encoder, schema)
        self.head = nn.Linear(width, schema.n_classes)
        self.to_scores = nn.Identity() if schema.classes else _Margin()

    def represent(self, x: Tensor) -> Tensor:
        features: Tensor = self.encoder(x)
        return features

    def forward(self, x: Tensor) -> Tensor:
        scores: Tensor = self.to_scores(self.head(self.encoder(x)))
        return scores

    def learn(self, step: Step, fit: Fit) -> None:
        step = step.completed()
        rows = step.rows.labelled()
        experience = as_experience(rows, step.index)
        # Recorded and dropped: Avalanche forces its own deprecation warnings past any filter.
        with warnings.catch_warnings(record=True):
            if self.learner is None:
                model = nn.Sequential(self.encoder, self.head)
                self.learner = self.create(
                    model=model,
                    optimizer=torch.optim.Adam(model.parameters(), lr=self.learning_rate),
                    criterion=_criterion,
                    train_mb_size=self.batch_size,
                    train_epochs=self.epochs,
                    evaluator=resolve_name("avalanche.training.plugins:EvaluationPlugin")(
                        loggers=[]
                    ),
                )
                self.learner.plugins.append(_LossCurve())
            # A subclass may have given it epochs of its own.
            epochs = self.learner.train_epochs
            self.learner.train_epochs = epochs * self.epochs_for(len(rows), step) // self.epochs
            self.learner.train(experience, eval_streams=[])
            self.learner.train_epochs = epochs

    def kept_rows(self) -> int:
        """The rows in its plug-ins' buffers, under the names that Avalanche gives those."""
        kept = 0
        for owner in (self.learner, *self.learner.plugins):
            if hasattr(owner, "storage_policy"):
                kept += len(owner.storage_policy.buffer)
            kept += sum(map(len, getattr(owner, "memory_x", {}).values()))
            kept += sum(map(len, getattr(owner, "buffers", ())))
            kept += getattr(owner, "ext_mem_list_current_index", 0)
        return kept + (len(self.learner.dataset) if getattr(self.learner, "dataset", None) else 0)

    def __getstate__(self) -> dict[str, Any]:
        # The copies that are evaluated need the model alone.
        return super().__getstate__() | {"learner": None}


class _LossCurve:
    """A plug-in for Avalanche, which calls whichever of its events one defines."""

    def after_training_iteration(self, learner: Any, **_: Any) -> None:
        log_curves({"train/loss": learner.loss}, batches=1)


def _margin(logits: Tensor) -> Tensor:
    return logits[:, 1] - logits[:, 0]


class _Margin(nn.Module):
    """Avalanche wants a logit for each class, and a binary label has one score."""

    forward = staticmethod(_margin)


def _criterion(logits: Tensor, y: Tensor) -> Tensor:
    """Class-balanced, as every other strategy's is, since the score is a balanced accuracy."""
    return class_balanced_loss(_margin(logits) if logits.shape[1] == 2 else logits, y.float())


class AvalancheAdapter(AvalancheBase):
    """Any of Avalanche's supervised strategies.

    Parameters
    ----------
    template
        Its class, or the import path of that, such as avalanche.training:GEM.
    arguments
        Its own constructor arguments; on the command line, as JSON.
    """

    version = 1

    def __init__(
        self, template: ImportString[Any], arguments: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.template = resolve_name(template) if isinstance(template, str) else template
        self.arguments = dict(arguments or {})

    def create(self, **common: Any) -> Any:
        try:
            return self.template(**common | self.arguments)
        except TypeError as error:
            raise ConfigError(
                f"{error}. Give its arguments as JSON, with --strategy.arguments."
            ) from error


class Replay(AvalancheBase):
    """Avalanche's Replay: each batch is joined by rows kept from earlier tasks.

    Parameters
    ----------
    memory
        The most rows kept.
    """

    version = 1
    search_space = {"memory": (200, 1000, 4000, 8000)}

    def __init__(self, memory: PositiveInt = KEPT_ROWS, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.memory = memory

    def create(self, **common: Any) -> Any:
        return resolve_name("avalanche.training:Replay")(mem_size=self.memory, **common)


class Ewc(AvalancheBase):
    """Avalanche's EWC: weights that mattered to earlier tasks are held near their old values.

    Parameters
    ----------
    strength
        Weight of the penalty. Avalanche squares whole batches' gradients, so it must be large.
    """

    version = 1
    search_space = {"strength": (1e2, 1e3, 1e4, 1e5)}

    def __init__(self, strength: NonNegativeFloat = 1e4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.strength = strength

    def create(self, **common: Any) -> Any:
        return resolve_name("avalanche.training:EWC")(ewc_lambda=self.strength, **common)


class Lwf(AvalancheBase):
    """Avalanche's LwF: the new task's rows are also fitted to the previous model's outputs.

    Parameters
    ----------
    strength
        Weight of the distillation loss.
    temperature
        Its softmax temperature.
    """

    version = 1
    search_space = {"strength": (0.3, 1.0, 3.0, 10.0)}

    def __init__(
        self, strength: NonNegativeFloat = 3.0, temperature: PositiveFloat = 2.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.strength, self.temperature = strength, temperature

    def create(self, **common: Any) -> Any:
        lwf = resolve_name("avalanche.training:LwF")
        return lwf(alpha=self.strength, temperature=self.temperature, **common)
