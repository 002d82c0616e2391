"""A generated stream whose truth is known."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from lifelong_fair import About, Benchmark, ConfigError, TaskTable, tabulate

MAX_CELLS = 100_000_000
MINORITY_WEIGHT = 0.5
LABEL_NOISE = 0.5
CLASS_DISTANCE, CLASS_SPREAD = 2.0, 0.7


@dataclass(frozen=True, kw_only=True)
class Synthetic(Benchmark):
    """Gaussian features with a planted shift between tasks and a planted bias between groups.

    The label follows x0 + x1. x1 is a proxy for the group, x2 carries the task's shift, and the
    other features are noise, so x0 alone gives a perfectly fair predictor.

    With `turn`, the label is instead one of two clouds at (-2, 0) and (2, 0) in x0 and x1, with a
    spread of 0.7, which turn about the origin from task to task. x2 is then the proxy, and tells
    nothing of the label.

    Parameters
    ----------
    rows
        Rows per task.
    tasks
        Task ``t<k>`` is the k-th nearest to the labelled ``t0``. The rest arrive shuffled.
    shift
        How far the farthest task's mean is from the first's, in standard deviations.
    bias
        How far apart the outermost groups' means of x1 are, in standard deviations.
    groups
        The first is twice the size of each other one.
    features
        The number of features.
    data_seed
        Draws the data. The run's seed only splits it, as for a real dataset.
    turn
        The degrees by which the farthest task's classes have turned. It replaces the shift.
    favourable
        The label that people want, 0 or 1. Default: 1.
    """

    about = About(
        source="generated",
        licence="none needed",
        task_sizes=(1000, 1000, 1000, 1000, 1000),
        group_shares={"g0": 0.665, "g1": 0.335},
        weaknesses="The label is linear and the shift does not touch it: for tests, not rankings.",
    )

    rows: Annotated[int, Field(ge=20)] = 1000
    tasks: Annotated[int, Field(ge=1, le=2000)] = 5
    shift: NonNegativeFloat = 2.0
    bias: NonNegativeFloat = 1.5
    groups: Annotated[int, Field(ge=2, le=100)] = 2
    features: Annotated[int, Field(ge=3, le=1000)] = 6
    data_seed: NonNegativeInt = 0
    turn: Annotated[float, Field(ge=0, le=360)] | None = None
    favourable: Annotated[int, Field(ge=0, le=1)] | None = None
    implied_options = {"turn": None, "favourable": None}

    def __post_init__(self) -> None:
        if self.turn is not None and self.shift != type(self).shift:
            raise ConfigError("Give either a turn or a shift, since the one replaces the other.")

    def load(self) -> TaskTable:
        total = self.rows * self.tasks
        if total * self.features > MAX_CELLS:
            raise ConfigError(f"rows x tasks x features must be at most {MAX_CELLS:,}.")
        random = np.random.default_rng(self.data_seed)
        task = np.repeat(np.arange(self.tasks), self.rows)
        weights = np.array([1] + [MINORITY_WEIGHT] * (self.groups - 1))
        group = random.choice(self.groups, total, p=weights / weights.sum())
        x = np.empty((total, self.features), order="F")  # By column, as a table is held.
        for own in np.split(x, self.tasks):
            own[:] = random.normal(size=own.shape)
        proxy = np.linspace(self.bias / 2, -self.bias / 2, self.groups)[group]
        if self.turn is None:
            x[:, 1] += proxy
            x[:, 2] += np.linspace(0, self.shift, self.tasks)[task]
            label = x[:, 0] + x[:, 1] + LABEL_NOISE * random.normal(size=total) > 0
        else:
            label = random.random(total) < 0.5
            angle = np.radians(np.linspace(0, self.turn, self.tasks))
            # Rounded, since processors differ in a sine's last digit.
            centres = CLASS_DISTANCE * np.column_stack([np.cos(angle), np.sin(angle)]).round(6)
            x[:, :2] = CLASS_SPREAD * x[:, :2] + np.where(label[:, None], 1, -1) * centres[task]
            x[:, 2] += proxy
        frame = pd.DataFrame(x, copy=False).add_prefix("x")
        frame["label"] = label.astype(int)
        frame["group"] = pd.Categorical.from_codes(group, [f"g{g}" for g in range(self.groups)])
        frame["task"] = pd.Categorical.from_codes(task, [f"t{t}" for t in range(self.tasks)])
        order = [f"t{t}" for t in (0, *1 + random.permutation(self.tasks - 1))]
        roles: dict[str, Any] = {"label": "label", "sensitive": "group", "task": "task"}
        # Classes or groups may be put any distance apart, and no feature is a leak for that.
        roles |= {"favourable": self.favourable, "vouch": [f"x{at}" for at in range(3)]}
        table = tabulate(frame, **roles, task_order=order)
        of_group = tuple(doubt for doubt in table.doubts if "group" in doubt.kind)
        return table if self.turn is None else replace(table, notices=(), doubts=of_group)
