"""Runs Avalanche's own strategies on a labelled stream. Only learning imports Avalanche."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Annotated, Any

import torch
from pydantic import ImportString, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from lifelong_fair import (
    ConfigError,
    Encoder,
    Fit,
    Needs,
    Report,
    Rows,
    Schema,
    Step,
    build_encoder,
    mlp,
)

from .common.classifier import SMALL_TASK_ROWS, TrainsByEpochs
from .common.decisions import ANY_CLASSES
from .common.memory import KEPT_ROWS

log = logging.getLogger("lifelong_fair")
Plugin = Annotated[Callable[..., Any], ImportString()]
# The score of a class that cannot be the answer, as in Avalanche's own heads.
_MASKED = -1000.0
_COMPARED_ROWS = 8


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
    multi_head
        Task-incremental learning: each task has a task label and an output layer of its own, and
        a row is predicted among its task's classes.
    """

    version = 2
    needs = Needs(later_labels="required", targets=ANY_CLASSES, ddp=False, resumable=False)
    implied_options = TrainsByEpochs.implied_options | {"multi_head": False}
    class_means: Tensor | None

    def __init__(
        self,
        encoder: Encoder = mlp,
        epochs: PositiveInt = 5,
        batch_size: PositiveInt = 256,
        learning_rate: PositiveFloat = 3e-3,
        small_task_rows: NonNegativeInt = SMALL_TASK_ROWS,
        multi_head: bool = False,
    ) -> None:
        super().__init__()
        self.encoder: Any = encoder
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate
        self.small_task_rows, self.multi_head = small_task_rows, multi_head
        self.learner: Any = None
        if multi_head:
            vars(self)["needs"] = replace(self.needs, task_at_prediction=True)

    def create(self, **common: Any) -> Any:
        """The Avalanche strategy, given its model, optimizer, criterion and training arguments."""
        raise NotImplementedError

    def build(self, schema: Schema) -> None:
        self.encoder, width = build_encoder(self.encoder, schema)
        self.head = (_Heads if self.multi_head else nn.Linear)(width, schema.n_classes)
        self.to_scores = nn.Identity() if schema.classes else _Margin()
        self.register_parameter("class_means", None)
        self._schema, self._classes_by_step = schema, list[list[int]]()
        self._is_like_naive = True

    def represent(self, x: Tensor, **_: Tensor) -> Tensor:
        features: Tensor = self.encoder(x)
        return features

    def logits(self, x: Tensor, task: Tensor | None = None) -> Tensor:
        """One for each class, as the Avalanche strategy gives them when it is evaluated."""
        z = self.encoder(x)
        if (means := self.class_means) is not None:
            apart = torch.cdist(normalize(z), means, compute_mode="donot_use_mm_for_euclid_dist")
            return apart.neg().masked_fill(~means.any(1), _MASKED)
        logits: Tensor = self.head(z, task) if self.multi_head else self.head(z)
        return logits

    def forward(self, x: Tensor, task: Tensor | None = None) -> Tensor:
        scores: Tensor = self.to_scores(self.logits(x, task))
        return scores

    def learn(self, step: Step, fit: Fit) -> Report | None:
        from .avalanche_parts import steps, watching

        if not step.labelled:
            return None
        if self.learner is None and self._classes_by_step:
            raise ConfigError(
                f"A copy of {type(self).__name__} cannot go on learning: it lacks Avalanche's "
                "buffers and penalties. A correction copies its scorer: add --strategy.folds 1."
            )
        self.note_classes(step)
        step = step.completed()
        rows = step.rows.labelled()
        self._classes_by_step.append(rows.y.long().unique().tolist())
        advice = "It may not serve multi_head." if self.multi_head else "Check its arguments."
        with steps.explained(advice):
            if self.learner is None:
                self.learner = self._new_learner()
            twin = watching.NaiveTwin(self.learner, self._is_like_naive)
            # A subclass may have given it epochs of its own.
            epochs = self.learner.train_epochs
            self.learner.train_epochs = epochs * self.epochs_for(len(rows), step) // self.epochs
            with steps.plugged_in(self.learner, twin, first=True):
                self.learner.train(self._experience(rows), eval_streams=[])
            self.learner.train_epochs = epochs
            steps.take_model(self)
            same = watching.SamePredictions(self.logits)
            with steps.plugged_in(self.learner, same), torch.random.fork_rng(devices=[]):
                self.learner.eval(self._experience(rows[:_COMPARED_ROWS]))
            steps.shed(self.learner, with_optimizer=self._schema.memory is not None)
        self._is_like_naive = twin.agrees and self.class_means is None
        return self._say_if_idle()

    def _new_learner(self) -> Any:
        from .avalanche_parts import assembly, mends, networks, steps, watching

        kind = networks.MultiHead if self.multi_head else networks.SingleHead
        model = kind(self.encoder, self.head)
        learner = self.create(
            model=model,
            optimizer=torch.optim.Adam(model.parameters(), lr=self.learning_rate),
            criterion=networks.BalancedLoss(),
            train_mb_size=self.batch_size,
            train_epochs=self.epochs,
            evaluator=resolve_name("avalanche.training.plugins:EvaluationPlugin")(loggers=[]),
        )
        assembly.refuse_unserved(map(type, (learner, *learner.plugins)))
        self._is_like_naive = not watching.is_naive(learner)
        learner.plugins += [*(mend() for mend in mends.MENDS), steps.Feeding()]
        return learner

    def _experience(self, rows: Rows) -> Any:
        from .avalanche_parts.steps import experience_of

        return experience_of(rows, self._classes_by_step, self._schema.n_classes, self.multi_head)

    def _say_if_idle(self) -> Report | None:
        """It may have had no cause to act, as AGEM has none until two tasks conflict."""
        if not (self._is_like_naive and len(self._classes_by_step) > 1):
            return None
        if len(self._classes_by_step) == 2:
            log.warning(
                "Warning: Avalanche's %s has changed nothing in two tasks: its weights are those "
                "of plain fine-tuning. Each step's report says same_as_naive while that holds.",
                type(self.learner).__name__,
            )
        return {"same_as_naive": True}

    def epochs_for(self, rows: int, step: Step) -> int:
        # A new head starts untrained, as the first does.
        return super().epochs_for(rows, replace(step, index=0) if self.multi_head else step)

    def make_room(self, excess: int) -> None:
        from .avalanche_parts import steps

        steps.shrink_buffers(self.learner, excess)

    def kept_rows(self) -> int:
        if self.learner is None:
            return 0
        from .avalanche_parts import steps

        return steps.rows_kept(self.learner)

    def __getstate__(self) -> dict[str, Any]:
        # The copies that are evaluated need the model alone.
        return super().__getstate__() | {"learner": None}


class _Margin(nn.Module):
    """Avalanche wants a logit for each class, and a binary label has one score."""

    def forward(self, logits: Tensor) -> Tensor:
        return logits[:, 1] - logits[:, 0]


class _Heads(nn.Module):
    """An output layer for each task, over the classes met in it. It gives 0 for any other task.

    They are rows of one weight, since a saved model's tensors may grow, and its layers may not.
    """

    met: Tensor

    def __init__(self, width: int, n_classes: int) -> None:
        super().__init__()
        self.layer = nn.Linear(width, n_classes)
        self.register_buffer("met", torch.zeros(1, n_classes, dtype=torch.bool))

    def meet(self, task: int, classes: list[int]) -> None:
        if (more := task + 1 - len(self.met)) > 0:
            new = nn.Linear(self.layer.in_features, more * self.met.shape[1])
            for name, old in [*self.layer.named_parameters()]:
                setattr(self.layer, name, nn.Parameter(torch.cat([old, getattr(new, name)])))
            self.met = pad(self.met, (0, 0, 0, more))
        self.met[task, classes] = True

    def forward(self, z: Tensor, task: Tensor | int) -> Tensor:
        by_task = self.layer(z).unflatten(1, self.met.shape).masked_fill(~self.met, _MASKED)
        by_task = pad(by_task * self.met.any(1, keepdim=True), (0, 0, 0, 1))
        own = torch.as_tensor(task, device=z.device).clamp(max=len(self.met))
        return by_task[torch.arange(len(z), device=z.device), own]


class AvalancheAdapter(AvalancheBase):
    """Any of Avalanche's supervised strategies, with any of its plugins.

    Parameters
    ----------
    template
        Its class, or the import path of that, such as avalanche.training:GEM.
    arguments
        Its own constructor arguments; on the command line, as JSON.
    plugins
        Each is a class or its import path, or a pair of that and its arguments.
    """

    version = 2
    implied_options = AvalancheBase.implied_options | {"plugins": ()}

    def __init__(
        self,
        template: ImportString[Any] = "avalanche.training:Naive",
        arguments: Mapping[str, Any] | None = None,
        plugins: Sequence[Plugin | tuple[Plugin, Mapping[str, Any]]] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.template, self.arguments, self.plugins = template, dict(arguments or {}), plugins

    def create(self, **common: Any) -> Any:
        from .avalanche_parts.assembly import assembled

        return assembled(self.template, self.arguments, self.plugins, self._schema, common)


class Naive(AvalancheBase):
    """Avalanche's Naive: fine-tunes on each task in turn, with nothing against forgetting."""

    version = 1
    search_space = {"epochs": (1, 3, 5, 10)}

    def create(self, **common: Any) -> Any:
        return resolve_name("avalanche.training:Naive")(**common)


class _Buffered(AvalancheBase):
    """One that keeps rows in a buffer.

    Parameters
    ----------
    memory
        The most rows kept.
    """

    def __init__(self, memory: PositiveInt = KEPT_ROWS, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.memory = memory


class Replay(_Buffered):
    """Avalanche's Replay: each batch is joined by rows kept from earlier tasks."""

    version = 1
    search_space = {"memory": (200, 1000, 4000, 8000)}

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


class Der(AvalancheBase):
    """Avalanche's DER++: kept rows are fitted to their labels, and to their logits of before.

    Parameters
    ----------
    memory
        The most rows kept.
    alpha
        Weight of the squared error on their logits.
    beta
        Weight of the loss on their labels.
    """

    version = 1
    search_space = {"alpha": (0.01, 0.1), "beta": (0.5, 2.0)}

    def __init__(
        self,
        memory: PositiveInt = KEPT_ROWS,
        alpha: NonNegativeFloat = 0.1,
        beta: NonNegativeFloat = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.memory, self.alpha, self.beta = memory, alpha, beta

    def create(self, **common: Any) -> Any:
        der = resolve_name("avalanche.training:DER")
        return der(mem_size=self.memory, alpha=self.alpha, beta=self.beta, **common)


class ErAce(_Buffered):
    """Avalanche's ER-ACE: replay, in which new rows compete only among their own classes."""

    version = 1
    search_space = {"epochs": (1, 3, 5, 10)}

    def create(self, **common: Any) -> Any:
        er_ace = resolve_name("avalanche.training:ER_ACE")
        return er_ace(mem_size=self.memory, batch_size_mem=self.batch_size, **common)


class Gdumb(_Buffered):
    """Avalanche's GDumb: keeps rows evenly by class, and trains a new model on them each step."""

    version = 1
    search_space = {"epochs": (5, 15, 25, 50)}

    def create(self, **common: Any) -> Any:
        return resolve_name("avalanche.training:GDumb")(mem_size=self.memory, **common)

    def epochs_for(self, rows: int, step: Step) -> int:
        """Every step is a first one, on the rows that it keeps."""
        return super().epochs_for(min(self.kept_rows() + rows, self.memory), replace(step, index=0))


class Icarl(AvalancheBase):
    """Avalanche's iCaRL: keeps each class's most typical rows, and predicts by the nearest mean.

    Parameters
    ----------
    memory
        The most rows kept.
    """

    version = 1
    search_space = {"epochs": (1, 3, 5, 10)}

    def __init__(self, memory: PositiveInt = 2000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.memory = memory

    def create(self, **common: Any) -> Any:
        from .avalanche_parts.assembly import assembled

        arguments = {"memory_size": self.memory}
        return assembled("avalanche.training:ICaRL", arguments, (), self._schema, common)
