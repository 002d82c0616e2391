"""What to do about an error that a strategy raised in a check."""

import re
import sysconfig
import traceback
from pathlib import Path

from lifelong_fair.errors import first_line

_NOT_THEIRS = str(Path(__file__).parent.parent), sysconfig.get_path("stdlib"), "<frozen"
_BY_MESSAGE = {
    r"shapes cannot be multiplied": "Size the first layer by schema.n_features, in build, and each "
    "later one by the layer before it.",
    r"[Tt]arget size|input size": "Give the loss one score per row: squeeze(1) a (rows, 1) output.",
    r"scalar type|dtype|can't be cast": "x and y are float32, and group and task are int64. "
    "Convert with .float() or .long().",
    r"does not require grad": "The loss has lost its gradient. Take no detach(), item() or NumPy "
    "on the way to it, and no comparison such as scores > 0.",
    r"empty parameter list": "Create layers in build(), as attributes or in an nn.ModuleList. With "
    "nothing to train, override learn and do not call fit.",
    r"numpy\(\) on Tensor that requires grad": "Call detach() first, or use torch.no_grad().",
    r"only for scalar outputs": "loss must give one number: take the mean over the rows.",
    r"second time": "A tensor kept from an earlier batch is still tied to it. Keep its detach().",
    r"between 0 and 1|contains NaN|y contains": "y is NaN where a label is hidden, so train on "
    "step.rows.labelled(). For scores, use binary_cross_entropy_with_logits.",
    r"argument:? '(task|group)'": "forward and represent get task= and group= exactly when Needs "
    "declares task_at_prediction and group_at_prediction.",
    r"unpack|'Rows' object|'tuple' object has no attribute '(x|y)'": "A batch is Rows, with x, y, "
    "group and task. From Batches.zip it is a tuple of those.",
    r"positional argument": "The hooks are build(schema), forward(x), loss(batch) and "
    "learn(step, fit).",
}


def described(error: Exception) -> str:
    """With the last line of the user's own code that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames if not f.filename.startswith(_NOT_THEIRS)]
    frame = ([f for f in theirs if "site-packages" not in f.filename] or frames)[-1]
    return f"{type(error).__name__}: {first_line(error)} ({frame.filename}:{frame.lineno})"


def advice_for(error: Exception) -> str | None:
    return next((text for sign, text in _BY_MESSAGE.items() if re.search(sign, str(error))), None)
