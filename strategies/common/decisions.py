"""What logits say, whether a row has one for a binary label or one for each class."""

from typing import Final

from torch import Tensor

from lifelong_fair import log_odds

ANY_CLASSES: Final = ("binary", "classes")


def predicted(logits: Tensor) -> Tensor:
    """Each row's class, as a label."""
    return (logits > 0 if logits.ndim == 1 else logits.argmax(1)).float()


def margin(logits: Tensor) -> Tensor:
    """The log-odds of each row's predicted class."""
    return logits.abs() if logits.ndim == 1 else log_odds(logits).amax(1)
