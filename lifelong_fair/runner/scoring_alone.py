"""Tries whether a strategy scores each row alone. Every run does, and so does ``check``."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from lifelong_fair.errors import first_line, listed
from lifelong_fair.runner.prediction import Predictor, chunk_rows
from lifelong_fair.runner.seeding import seeded
from lifelong_fair.store.lineage import ALONE, CHANGES_STATE, READS_OTHER_ROWS
from lifelong_fair.strategy.base import Strategy
from lifelong_fair.strategy.packing import digest_of_packed, is_packable, pack
from lifelong_fair.strategy.rows import Rows
from lifelong_fair.strategy.size import reachable, state_bytes
from lifelong_fair.strategy.state import capture_state

_SINGLE_ROWS = 4
_ANYTHING = "what it holds"
# Of the largest answer. Rounding is a hundred times less, and none where shapes stay the same.
_ROUNDING, _LEAST_SCALE = 1e-4, 0.01


@dataclass(frozen=True)
class Finding:
    """`verdict` is what a record holds as its ``row_scoring``."""

    verdict: str = ALONE
    evidence: str = ""

    def notices(self, strategy: Strategy) -> Iterator[str]:
        if self.verdict != ALONE:
            yield f"Warning: {type(strategy).__name__} does not score a row alone. {self.evidence}"


def try_alone(
    strategy: Strategy, rows: Rows, shape: tuple[int, ...], answer: str = "scores"
) -> Finding:
    """Score a sample of `rows`, and again with some of them in the place of all the others.

    A row keeps its place, the batch its size and the generators their state. So neither rounding
    nor a random draw can pass for the effect of other rows. `answer` may be "representation".
    """
    predictor = Predictor(strategy, shape=shape)

    def ask(batch: Rows) -> Tensor | None:
        with seeded(0, "alone"):
            found: Tensor | None = getattr(predictor, answer)(batch)
        return None if found is None else found.reshape(len(batch), -1)

    size = chunk_rows(rows)
    batch = rows.take(torch.arange(size) * len(rows) // size)
    before, together = _state(predictor.strategy), ask(batch)
    if together is None:
        return Finding()
    after = _state(predictor.strategy)
    if changed := [path for path in before | after if before.get(path) != after.get(path)]:
        named = listed([path for path in changed if path != _ANYTHING] or changed, 3)
        return Finding(CHANGES_STATE, f"Asking for its {answer} changed {named}.")
    allowed = _ROUNDING * max(float(together.abs().max()), _LEAST_SCALE)
    for kept in _subsets(batch, together):
        positions = kept[torch.arange(size) % len(kept)].index_copy(0, kept, kept)
        try:
            apart = ask(batch.take(positions))
        except Exception as error:
            return Finding(READS_OTHER_ROWS, f"Beside other rows, it failed: {first_line(error)}")
        assert apart is not None
        if (gap := float((apart - together)[kept].abs().max())) > allowed:
            return Finding(READS_OTHER_ROWS, f"Other rows moved a row's {answer} by {gap:.2g}.")
    return Finding()


def _subsets(batch: Rows, answers: Tensor) -> Iterator[Tensor]:
    """The halves try every row, since a quota within the batch would move only a few."""
    order = answers[:, 0].argsort(stable=True)
    yield from order.chunk(2)
    yield (batch.group == batch.group[0]).nonzero().squeeze(1)
    yield from order[torch.linspace(0, len(order) - 1, _SINGLE_ROWS).long()].split(1)


def _state(strategy: Strategy) -> dict[str, object]:
    state = capture_state(strategy)
    packed = state["tensors"] | state["attributes"]
    digests: dict[str, object] = {path: digest_of_packed(one) for path, one in packed.items()}
    # Some of torch's layers work out their weights afresh at each call.
    layers = (one for one in strategy.modules() if type(one).__module__.startswith("torch."))
    derived = {id(value) for layer in layers for value in vars(layer).values()}
    held = (one for one in reachable(strategy) if type(one) in (Tensor, nn.Parameter, np.ndarray))
    others = [digest_of_packed(pack(v)) for v in held if id(v) not in derived and is_packable(v)]
    # This sees what no checkpoint holds too, such as a helper object or a list in its class.
    return digests | {_ANYTHING: (others, state_bytes(strategy))}
