"""The option of an audit memory, in methods whose first version had none."""

from collections.abc import Iterator
from typing import Any, ClassVar

from lifelong_fair import Strategy
from lifelong_fair.contract.subclassing import replaced_methods

from .audit import GAP_MEMORY

# The memory changes what a batch holds, and what an adversary is called with.
_MAKE_OR_TAKE_THOSE = {"add_task", "audits", "loss", "training_step", "_adversary_loss"}


class Audited(Strategy):
    """A subclass that may have been written for batches without the memory has to ask for it."""

    implied_options: ClassVar[dict[str, Any]] = {"gap_memory": 0}
    gap_memory = GAP_MEMORY

    @classmethod
    def _class_defaults(cls) -> dict[str, Any]:
        without = {"gap_memory": 0} if replaced_methods(cls) & _MAKE_OR_TAKE_THOSE else {}
        return without | super()._class_defaults()

    def _notices(self) -> Iterator[str]:
        cls = type(self)
        replaced = sorted(replaced_methods(cls) & _MAKE_OR_TAKE_THOSE)
        if replaced and not self.gap_memory and "gap_memory" not in super()._class_defaults():
            yield (
                f"Warning: {cls.__name__} has its own {replaced[0]}, so it keeps no audit memory, "
                f"unlike its parent. Set gap_memory in the class: {GAP_MEMORY} to keep one, or 0."
            )
