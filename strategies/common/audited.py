"""The option of an audit memory, in methods whose first version had none."""

from collections.abc import Iterator
from typing import Any, ClassVar

from lifelong_fair import Strategy
from lifelong_fair.strategy.subclassing import replaced_methods

from .audit import GAP_MEMORY

# The memory changes what a batch holds, and what an adversary is called with.
_MEET_IT = {"add_task", "audits", "loss", "training_step", "_adversary_loss", "_penalties"}
_SET_IT_UP = {"build", "learn"}


def _in_the_way(cls: type) -> list[str]:
    """Its methods that may not know of the memory. One that calls its parent's still sets it up."""
    replaced = replaced_methods(cls)
    alone = {name for name in replaced & _SET_IT_UP if not _calls_its_namesake(getattr(cls, name))}
    return sorted(replaced & _MEET_IT | alone)


def _calls_its_namesake(method: Any) -> bool:
    return hasattr(method, "__code__") and method.__name__ in method.__code__.co_names


class Audited(Strategy):
    """A subclass that may have been written for batches without the memory has to ask for it."""

    implied_options: ClassVar[dict[str, Any]] = {"gap_memory": 0}
    gap_memory = GAP_MEMORY

    def _after_construction(self) -> None:
        super()._after_construction()
        is_asked_for = "gap_memory" in self._given_options or self.gap_memory != GAP_MEMORY
        if not is_asked_for and _in_the_way(type(self)):
            self.gap_memory = 0

    def _notices(self) -> Iterator[str]:
        cls, was_dropped = type(self), self._constructed.get("gap_memory") and not self.gap_memory
        if was_dropped and (methods := _in_the_way(cls)):
            yield (
                f"Warning: {cls.__name__} has its own {methods[0]}, so it keeps no audit memory, "
                f"unlike its parent. Set gap_memory in the class: {GAP_MEMORY} to keep one, or 0."
            )
