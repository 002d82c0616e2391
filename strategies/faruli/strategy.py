"""FaRULi's stream steps, and UnFaIRL, which is FaRULi without re-ordering."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from lifelong_fair import (
    Batches,
    Encoder,
    Fit,
    Lookahead,
    Needs,
    NextTask,
    Report,
    Rows,
    Schema,
    Step,
    build_encoder,
    on_device,
    sum_over_devices,
    thumbnails,
)

from ..common import cosine_adam
from ..common.decisions import ANY_CLASSES, margin, predicted, top_share
from ..common.memory import KEPT_ROWS, GapMemory, RetainedSet, shed_rows
from ..common.new_classes import NotesClasses
from ..common.pools import PoolsTasks
from ..common.training import log_terms, noised
from .adversaries import BestResponse, Games, LearnedHeads
from .divergence import Divergences, DomainNetworks, estimate_divergences, sampling_term
from .hedge import DEFAULT_BETA
from .network import ElasticNetwork
from .ordering import Survey, nearest_first

Share = Annotated[float, Field(ge=0, le=1)]
DEPTH, HEDGE_FLOOR, DOMAIN_BATCHES, REFRESH_BATCHES = 5, 0.2, 40, 10
IMAGE_ROUNDS = 3
ROWS_PER_CELL = 32
# Late labels weigh this many times the retained set, but none as more than so many of its rows.
LATE_WEIGHT, MOST_COPIES = 3, 30


class UnFaIRL(NotesClasses, PoolsTasks):
    """FaRULi without re-ordering: it learns the tasks as they arrive.

    Parameters
    ----------
    fairness_weight
        Weight of the group adversary.
    domain_weight
        Weight of the adversary that tells retained rows from the incoming task's.
    adversary
        Both adversaries as a linear best response in closed form, or as learned heads.
    trust
        Trust a row by its label's margin, or by how much it looks like a retained row.
    trust_share
        The share of each group and predicted label that is trusted.
    trust_threshold
        Trust all rows above this probability instead. The authors use 0.8, with trust=domain.
    retained_limit
        The most rows kept.
    divergence
        The estimate that orders the tasks.
    depth
        Layers of the elastic network.
    width
        Units per layer.
    beta
        Hedge's discount.
    hedge_floor
        The share of the training weight that is spread evenly over the layers.
    first_batches
        Batches for the first task, for late labels, and for a task that brings a new class.
    batches
        Batches for each later task.
    domain_batches
        Batches for a new domain network.
    refresh_batches
        Batches that bring a pending task's domain network up to date at a later step.
    batch_size
        Rows per batch from the retained set, and as many again from the incoming task.
    learning_rate
        Adam's step size at the start of each task's cosine schedule.
    encoder
        Applied to the features before the elastic network. Pixels go through convolutions first.
    gap_memory
        The most unlabelled rows kept for the group adversary, which then plays within each task.
        With 0 it plays within the retained set and within the incoming task.
    image_rounds
        On pixels, how often to trust a task's rows and train again, on noised copies.
    """

    version = 2
    needs = Needs(targets=ANY_CLASSES, weights=("network.hedge",), series=("hedge_weights",))
    search_space = {"fairness_weight": (1.0, 3.0, 10.0, 30.0)}
    implied_options = {"gap_memory": 0, "image_rounds": 0}
    gap_memory, image_rounds = KEPT_ROWS, IMAGE_ROUNDS
    n_classes, image_shape = 2, tuple[int, ...]()
    # Kept during `_train`, whose batches all have the same tasks and groups in the same places.
    _games: list[Games] | None = None

    def __init__(
        self,
        fairness_weight: NonNegativeFloat = 10.0,
        domain_weight: NonNegativeFloat = 1.0,
        adversary: Literal["closed_form", "learned"] = "closed_form",
        trust: Literal["margin", "domain"] = "margin",
        trust_share: Share = 0.8,
        trust_threshold: Share | None = None,
        retained_limit: Annotated[int, Field(ge=2)] = KEPT_ROWS,
        divergence: Literal["h_divergence", "q"] = "h_divergence",
        depth: PositiveInt = DEPTH,
        width: Annotated[int, Field(ge=2)] = 64,
        beta: Annotated[float, Field(gt=0, lt=1)] = DEFAULT_BETA,
        hedge_floor: Share = HEDGE_FLOOR,
        first_batches: PositiveInt = 150,
        batches: PositiveInt = 60,
        domain_batches: PositiveInt = DOMAIN_BATCHES,
        batch_size: PositiveInt = 128,
        learning_rate: PositiveFloat = 2e-3,
        encoder: Encoder | None = None,
        refresh_batches: PositiveInt = REFRESH_BATCHES,
        gap_memory: NonNegativeInt = KEPT_ROWS,
        image_rounds: NonNegativeInt = IMAGE_ROUNDS,
    ) -> None:
        super().__init__()
        self.fairness_weight, self.domain_weight = fairness_weight, domain_weight
        self.adversary, self.divergence = adversary, divergence
        self.trust, self.trust_share, self.trust_threshold = trust, trust_share, trust_threshold
        self.retained_limit = retained_limit
        self.depth, self.width, self.beta, self.hedge_floor = depth, width, beta, hedge_floor
        self.first_batches, self.batches = first_batches, batches
        self.domain_batches, self.batch_size = domain_batches, batch_size
        self.learning_rate, self.refresh_batches = learning_rate, refresh_batches
        self.encoder: Any = nn.Identity if encoder is None else encoder
        self.gap_memory, self.image_rounds = gap_memory, image_rounds

    def build(self, schema: Schema) -> None:
        self.n_groups, self.n_classes = schema.n_groups, schema.n_classes
        self.image_shape = schema.image_shape
        self.encoder, inputs = build_encoder(self.encoder, schema)
        self.network = ElasticNetwork(inputs, self.width, self.depth, self.beta, 1, schema.n_scores)
        self.group_adversary, self.domain_adversary = (
            LearnedHeads(self.depth, self.width, classes)
            if self.adversary == "learned"
            else BestResponse()
            for classes in (schema.n_groups, 2)
        )
        self.retained = RetainedSet(schema.n_features, self.retained_limit)
        self.register_buffer("label_weights", torch.ones(schema.n_groups, schema.n_classes))
        if self.gap_memory:
            self.unlabelled = GapMemory(schema.n_features, schema.n_groups, self.gap_memory)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.network(self.encoder(x).unsqueeze(0))
        return logits[0]

    def represent(self, x: Tensor) -> Tensor:
        """The layers' features blended by their hedge weights, and last the blended logits."""
        features, weights = self._features(x), self.network.hedge.weights[0]
        logits = (weights @ self.network.layer_logits(features)[0].flatten(1)).view(len(x), -1)
        return torch.column_stack([torch.tensordot(weights, features[0], dims=1), logits])

    def _features(self, x: Tensor) -> Tensor:
        return self.network.features(self.encoder(x).unsqueeze(0))

    def learn(self, step: Step, fit: Fit) -> Report:
        step = step.completed()
        self.note_classes(step)
        incoming, is_late = step.rows, step.again and step.labelled
        self.retained.make_way_for(step)
        distance = self._distance(incoming, fit) if step.index else None
        n_compared = min(len(self.retained.rows), len(incoming))
        if not is_late:
            self.retained.add(incoming.labelled(), truly_labelled=True)
        if self.gap_memory:
            self.unlabelled.add(incoming, self.eval())
        unlabelled, rounds = (
            incoming[~incoming.has_label],
            self.image_rounds * bool(self.image_shape),
        )
        if is_late:
            self._learn_late_labels(step, fit)
        else:
            self._train(self.retained.rows, step, fit)
        for _ in range(rounds):
            guessed = [self._trusted(unlabelled, distance.networks)] if distance else []
            self._train(Rows.concat([self.retained.rows, *guessed]), step, fit, is_noised=True)

        report: dict[str, Any] = {"hedge_weights": self.network.hedge.weights[0], "trusted": 0}
        if distance is not None:
            report |= self._theorem_2(distance, n_compared)
            trusted = self._trusted(unlabelled, distance.networks)
            self.retained.add(trusted, truly_labelled=False)
            report["trusted"] = len(trusted)
        return report | {"retained": self.retained.counts()}

    def _learn_late_labels(self, step: Step, fit: Fit) -> None:
        """They outweigh the retained set, which then loses the rows that they have overruled."""
        late, older = step.rows.labelled(), self.retained.rows
        copies = min(MOST_COPIES, math.ceil(LATE_WEIGHT * len(older) / len(late)))
        before = self._scores(older)
        self._train(Rows.concat([older, *[late] * copies]), step, fit, is_late=True)
        self.retained.drop_overruled(before, self._scores(older))
        self.retained.add(late, truly_labelled=True)

    def make_room(self, excess: int) -> None:
        shed_rows(self, excess, self)

    def _train(
        self, known: Rows, step: Step, fit: Fit, is_noised: bool = False, is_late: bool = False
    ) -> None:
        self.label_weights = _label_weights(known, self.n_groups, self.n_classes)
        # The domain adversary would make a new class look like the old ones.
        is_as_first = not step.index or self.has_new_class
        count = self.first_batches if is_as_first or is_late else self.batches
        sources = [known] if is_as_first else [known, step.rows]
        draws = [Batches.balanced(rows, rows.group, self.batch_size, count) for rows in sources]
        if is_noised:
            draws = list(map(noised, draws))
        if self.gap_memory:
            draws.append(self.unlabelled.batches(count, ROWS_PER_CELL))
        self._games = []
        try:
            fit(self, Batches.zip(*draws))
        finally:
            del self._games

    def loss(self, batch: Sequence[Rows]) -> Tensor:
        """`batch` holds retained rows, after the first step the incoming task's, and any kept."""
        retained, n_kept = batch[0], len(batch[-1]) if self.gap_memory else 0
        x = self.encoder(torch.cat([rows.x for rows in batch]))
        features = torch.cat(list(self.network.outputs(x.unsqueeze(0))), dim=2)
        features = features.view(len(x), self.depth, self.width)
        of_sides, of_kept = features.split_with_sizes([len(x) - n_kept, n_kept])
        # The heads need only the retained rows. Fewer than these would round their sums otherwise.
        read = of_sides if len(of_sides) > len(retained) else features
        logits = self.network.layer_logits(read.transpose(0, 1).unsqueeze(0)).squeeze(0)
        errors = _errors(logits[:, : len(retained)], retained.y)
        weights = self.label_weights[retained.group, retained.y.long()]
        losses = sum_over_devices(errors @ weights) / sum_over_devices(weights.sum())
        penalties, adversaries_loss = self._penalties(of_sides, of_kept, batch)
        hedge = self.network.hedge
        log_terms(
            label_loss=lambda: (hedge.weights * losses).sum(),
            penalty=lambda: (hedge.weights * penalties).sum(),
            hedge_weight=lambda: hedge.weights[0],
        )
        return hedge.combine((losses + penalties).unsqueeze(0), self.hedge_floor) + adversaries_loss

    def _penalties(
        self, of_sides: Tensor, of_kept: Tensor, batch: Sequence[Rows]
    ) -> tuple[Tensor, Tensor]:
        games = self._games or self._games_of(batch)
        if self._games is not None:
            self._games = games
        penalty, own_loss = self.group_adversary(of_kept if self.gap_memory else of_sides, games[0])
        penalty = self.fairness_weight * penalty
        if games[1:]:
            apart, more = self.domain_adversary(of_sides, games[1])
            penalty, own_loss = penalty + self.domain_weight * apart, own_loss + more
        return penalty, own_loss

    def _games_of(self, batch: Sequence[Rows]) -> list[Games]:
        """The group is guessed within each side or each kept task, and then the side itself."""
        sides, whole = batch[: len(batch) - bool(self.gap_memory)], self.label_weights.new_ones(1)
        side = torch.cat([torch.full_like(rows.group, at) for at, rows in enumerate(sides)])
        if self.gap_memory:
            group, part, shares = batch[-1].group, batch[-1].task, self.unlabelled.task_shares()
        else:
            group = torch.cat([rows.group for rows in sides])
            part, shares = side, whole.expand(len(sides)) / len(sides)
        domain = [Games(side, 2, torch.zeros_like(side), whole)] if sides[1:] else []
        return [Games(group, self.n_groups, part, shares), *domain]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return cosine_adam(self, self.learning_rate, [self.group_adversary, self.domain_adversary])

    def _domain_inputs(self, rows: Rows) -> Tensor:
        """Not the encoder's features, which change as it learns, and may hide the drift."""
        return rows.map(lambda x: thumbnails(x, self.image_shape))

    def _domain_networks(self, count: int) -> DomainNetworks:
        inputs = self._domain_inputs(self.retained.rows[:1]).shape[1]
        return DomainNetworks(count, inputs, self.depth, self.beta, self.hedge_floor)

    def _distance(self, task: Rows, fit: Fit) -> Divergences:
        retained, incoming = map(self._domain_inputs, (self.retained.rows, task))
        networks = self._domain_networks(1)
        return estimate_divergences(retained, [incoming], networks, self.domain_batches, fit)

    @torch.no_grad()
    def _scores(self, rows: Rows) -> Tensor:
        with on_device(self.eval()) as device:
            return rows.to(device).map(lambda x: torch.cat(list(map(self, x.split(1024))))).cpu()

    def _trusted(self, rows: Rows, domain: DomainNetworks) -> Rows:
        """The rows worth retaining, under the model's own labels."""
        if not len(rows):
            return rows
        scores = self._scores(rows)
        rows, logits = rows.with_labels(predicted(scores)), margin(scores)
        if self.trust == "domain":
            logits = domain(self._domain_inputs(rows).unsqueeze(0))[0]
        if self.trust_threshold is not None:
            return rows[logits.sigmoid() > self.trust_threshold]
        # By group and label, so that each group keeps the rates that training gave it.
        return rows[top_share(logits, self.n_classes * rows.group + rows.y, self.trust_share)]

    def _theorem_2(self, distance: Divergences, n_rows: int) -> dict[str, Any]:
        """The bound's terms but gamma, the best joint error, which needs the hidden labels."""
        retained = self.retained.rows
        # The VC dimension is unknown; the number of weights is the usual stand-in.
        capacity = sum(weights.numel() for weights in self.network.parameters())
        return {
            "h_divergence": distance.h_divergence[0],
            "q": distance.q[0],
            "bound": {
                "retained_error": (predicted(self._scores(retained)) != retained.y).float().mean(),
                "half_divergence": distance.h_divergence[0] / 2,
                "sampling_term": sampling_term(capacity, n_rows),
            },
        }


class FaRULi(UnFaIRL):
    """An elastic network with group and domain adversaries that learns the nearest task next."""

    version = 2

    def choose_next(self, lookahead: Lookahead, fit: Fit) -> NextTask:
        batches = self.domain_batches, self.refresh_batches
        use_q, retained = self.divergence == "q", self._domain_inputs(self.retained.rows)
        survey = Survey(retained, self._domain_networks, use_q, *batches, self._domain_inputs)
        estimates = survey.estimates(lookahead, fit)
        return NextTask(nearest_first(estimates)[0], estimates)


def _errors(logits: Tensor, y: Tensor) -> Tensor:
    """Each layer's cross-entropy on each row."""
    y = y.expand(logits.shape[:2])
    if logits.ndim == 2:
        return binary_cross_entropy_with_logits(logits, y, reduction="none")
    return cross_entropy(logits.mT, y.long(), reduction="none")


def _label_weights(rows: Rows, n_groups: int, n_classes: int = 2) -> Tensor:
    """By group and label: undoes the batches' equal rows per group, and balances the classes."""
    group_sizes = rows.group.bincount(minlength=n_groups)
    class_sizes = rows.y.long().bincount(minlength=n_classes).clamp(min=1)
    return group_sizes.unsqueeze(1) / class_sizes
