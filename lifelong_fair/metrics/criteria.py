"""What counts as fair. A new criterion is one more entry in `CRITERIA`."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from lifelong_fair.errors import ConfigError, unknown

Target = Literal["binary", "numeric", "classes"]
DEFAULT_BUDGET = 0.05
NEGATIVE, POSITIVE, NO_LABEL = range(3)


@dataclass(frozen=True)
class Criterion:
    """The gap is between the groups' positive rates among a set of rows; of several, the largest.

    Attributes
    ----------
    name : str
        As ``--criterion`` takes it.
    gap : str
        The name of its figure, and the start of the names of those derived from it.
    words : str
        What a report calls the gap.
    among : tuple of tuples
        For each set of rows, the true labels that it holds, where there are two classes: one
        label, or all of them.
    favourable : int or None
        The class that people want, if one was named. Of two, it is otherwise taken to be 1.
    by_steps : bool
        The counts are of each step's tasks so far, and not of single tasks. All weigh the same.
    task_is_told : bool
        The strategy is told each row's task, so a constant to compare it with may be too.
    """

    name: str
    gap: str
    words: str
    among: tuple[tuple[int, ...], ...]
    favourable: int | None = None
    by_steps: bool = False
    task_is_told: bool = False

    def about(self, favourable: int | None) -> "Criterion":
        return self if favourable == self.favourable else replace(self, favourable=favourable)

    def outcome(self, n_classes: int) -> int | None:
        """The class that ratios, their flags and an approval rate are about."""
        return POSITIVE if self.favourable is None and n_classes == 2 else self.favourable

    @property
    def is_among_the_favourable(self) -> bool:
        return self.among == ((POSITIVE,),)

    @property
    def corrected(self) -> str:
        return f"{self.gap}_corrected"

    @property
    def worst(self) -> str:
        return f"{self.gap}_worst_task"

    @property
    def needs_labels(self) -> bool:
        return not all(NO_LABEL in labels for labels in self.among)

    def compares_recalls(self, n_classes: int) -> bool:
        """Each class is then the favourable one in turn, and the gap is the mean of theirs."""
        return self.is_among_the_favourable and self.outcome(n_classes) is None

    def sets(self, n_classes: int) -> tuple[tuple[int, ...], ...]:
        """`among`, for any number of classes. The number after the last stands for no label."""
        if self.is_among_the_favourable:
            outcome = self.outcome(n_classes)
            return tuple((label,) for label in range(n_classes) if outcome in (None, label))
        if n_classes == 2:
            return self.among
        if not self.needs_labels:
            return (tuple(range(n_classes + 1)),)
        if len(self.among) < 2:
            raise ConfigError(f"--criterion {self.name} is for a label with two classes.")
        return tuple((label,) for label in range(n_classes))

    def masks(self, y: Any, n_classes: int = 2) -> list[Any]:
        """For each set, which rows are in it. `y` is a tensor or array, with NaN for no label."""
        has = [*(y == label for label in range(n_classes)), y != y]
        return [sum(has[label] for label in labels) > 0 for labels in self.sets(n_classes)]


PARITY = Criterion("demographic_parity", "dp_gap", "parity gap", ((NEGATIVE, POSITIVE, NO_LABEL),))
ODDS = Criterion("equalised_odds", "eo_gap", "equalised-odds gap", ((NEGATIVE,), (POSITIVE,)))
CRITERIA = {
    criterion.name: criterion
    for criterion in (
        PARITY,
        Criterion("equal_opportunity", "tpr_gap", "equal-opportunity gap", ((POSITIVE,),)),
        ODDS,
    )
}


def criterion_named(name: str) -> Criterion:
    """American spelling and hyphens are taken too."""
    if (spelt := name.replace("equalized", "equalised").replace("-", "_")) not in CRITERIA:
        raise ConfigError(unknown("criterion", name, CRITERIA))
    return CRITERIA[spelt]


CriterionName = Annotated[str, AfterValidator(lambda name: criterion_named(name).name)]


def with_parity(criterion: Criterion) -> tuple[Criterion, ...]:
    """Parity's figures are reported under every criterion."""
    parity = replace(PARITY, by_steps=criterion.by_steps)
    return (parity, criterion) if criterion.needs_labels else (criterion,)
