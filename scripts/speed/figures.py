"""A measured figure and its target."""

from collections.abc import Callable
from dataclasses import dataclass

REPEATS = 3


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        is_low = self.at_least is not None and self.value < self.at_least
        return is_low or (self.at_most is not None and self.value > self.at_most)

    def __str__(self) -> str:
        bounds = (("at least", self.at_least), ("at most", self.at_most))
        target = ", ".join(f"{word} {bound:.3g}" for word, bound in bounds if bound is not None)
        return f"| {self.name} | {self.value:.3g} | {target}{': MISSED' if self.missed else ''} |"


def fastest(*timed: Callable[[], float]) -> list[float]:
    """Each one's least time. They take turns, so a busy spell of the machine touches them all."""
    rounds = [[one() for one in timed] for _ in range(REPEATS)]
    return [min(times) for times in zip(*rounds, strict=True)]
