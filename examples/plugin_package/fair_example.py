"""A closed-form strategy and a benchmark, registered by this package's entry points."""

import pandas as pd
from torch import Tensor

import lifelong_fair as lf
from lifelong_fair.benchmarks.adult import Adult


class NearestMean(lf.Strategy):
    """Predicts the class whose mean in the first task is nearer.

    Parameters
    ----------
    margin
        How much nearer the positive class must be.
    """

    needs = lf.Needs(later_labels="unused")

    def __init__(self, margin: float = 0.0) -> None:
        super().__init__()
        self.margin = margin

    def learn(self, step: lf.Step, fit: lf.Fit) -> None:
        if step.labelled:
            self.means = [step.rows.x[step.rows.y == label].mean(0) for label in (0, 1)]

    def forward(self, x: Tensor) -> Tensor:
        to_negative, to_positive = ((x - mean).square().sum(1).sqrt() for mean in self.means)
        return to_negative - to_positive - self.margin


class AdultByRace(Adult):
    """Income over $50K, for white and other people, across classes of work."""

    about = lf.About(source=Adult.about.source, licence=Adult.about.licence)
    sensitive = "race"
    task = "workclass"

    def read(self, *contents: bytes) -> pd.DataFrame:
        frame = super().read(*contents)
        return frame.assign(race=frame["race"].where(frame["race"] == "White", "Other"))
