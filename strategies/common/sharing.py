"""A fit that a grid need not repeat for each setting."""

from functools import partial
from typing import Any

from torch import Tensor, nn

from lifelong_fair import Batches, Fit, Learner, Rows
from lifelong_fair.strategy.context import fit_context

_KNOWN_CODE = ("torch.nn.", "lifelong_fair.")


def fit_balanced(
    fit: Fit,
    learner: Learner,
    drawn: tuple[Rows, Tensor, int, int],
    options: tuple[Any, ...],
    trained: nn.Module | None = None,
) -> None:
    """Fit on ``Batches.balanced(*drawn)``.

    `options` must hold every number that the loss and the optimizer read. `trained` is the part
    of `learner` that learns, if not all of it does.
    """
    batches, context = Batches.balanced(*drawn), fit_context()
    # A user's class may read anything, so its fit is never taken for another.
    is_known = all(type(part).__module__.startswith(_KNOWN_CODE) for part in learner.modules())
    if not (context and is_known):
        fit(learner, batches)
        return
    inputs = type(learner).loss.__qualname__, *drawn, *options
    train = partial(fit, learner, batches)
    context.fit_once(train, learner if trained is None else trained, inputs, len(batches))
    learner.train()
