"""What counts as fair. A new criterion is one more entry in `CRITERIA`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from lifelong_fair.errors import ConfigError, unknown

Target = Literal["binary", "numeric"]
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
        For each set of rows, the true labels that it holds.
    """

    name: str
    gap: str
    words: str
    among: tuple[tuple[int, ...], ...]

    @property
    def corrected(self) -> str:
        return f"{self.gap}_corrected"

    @property
    def worst(self) -> str:
        return f"{self.gap}_worst_task"

    @property
    def needs_labels(self) -> bool:
        return not all(NO_LABEL in labels for labels in self.among)

    def masks(self, y: Any) -> list[Any]:
        """For each set, which rows are in it. `y` is a tensor or array, with NaN for no label."""
        has = {NEGATIVE: y == 0, POSITIVE: y == 1, NO_LABEL: y != y}
        return [sum(has[label] for label in labels) > 0 for labels in self.among]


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
