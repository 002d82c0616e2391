"""The methods compared, and the settings that each may choose among."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from lifelong_fair.strategies.multitask.linear import (
    Constraint,
    LinearModel,
    fit_multitask,
    fit_single_task,
)
from lifelong_fair.strategies.multitask.moments import Moments, Sample

Setting = dict[str, Any]
FLOOR = "task mean"
METHODS = ("STL", "M2", "MTL", "MTL soft", "STL constrained", "M3", "MTL hard", "M1", FLOOR)
"""Slow and quick ones alternate, which keeps the estimate of the time left steady."""
_CONSTRAINTS: dict[str, Constraint] = {
    "MTL": "none",
    "MTL hard": "hard",
    "MTL soft": "soft",
    "M1": "outputs",
}
# The paper gives no weights. Each range runs from little effect to a constant prediction.
_WEIGHTS = {"MTL soft": (0.01, 0.1, 1.0), "M2": (0.3, 3.0), "M3": (1.0, 10.0)}


@dataclass(frozen=True)
class Grid:
    """Ranks are d * 2^power. `new_share` of the tasks is held out, or else a single one."""

    log_regularizations: tuple[float, ...]
    rank_powers: tuple[int, ...]
    folds: int
    repetitions: int
    new_share: float | None

    def settings(self, method: str, width: int) -> list[Setting]:
        axes: dict[str, Any] = {"regularization": [10.0**p for p in self.log_regularizations]}
        if not method.startswith("STL"):
            # A rank above d changes nothing: the trace norm's optimum never needs it.
            ranks = {int(np.clip(round(width * 2.0**p), 1, width)) for p in self.rank_powers}
            axes["rank"] = sorted(ranks)
        if method in _WEIGHTS:
            axes["fairness_weight"] = _WEIGHTS[method]
        settings = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
        return [{}] if method == FLOOR else settings


GRIDS = {
    "quick": Grid((-2.5, -2.0, -1.5, -1.0), (-4, -2), folds=3, repetitions=5, new_share=0.2),
    "paper": Grid(
        tuple(np.linspace(-6, 4, 51).round(1).tolist()),
        tuple(range(-4, 11)),
        folds=10,
        repetitions=30,
        new_share=None,
    ),
}


def fit(method: str, sample: Sample, moments: Moments, setting: Setting) -> LinearModel:
    return next(fit_each(method, sample, moments, [setting]))[1]


def fit_each(
    method: str, sample: Sample, moments: Moments, settings: Sequence[Setting]
) -> Iterator[tuple[int, LinearModel]]:
    """Each setting's position and its model, in any order."""
    if method not in ("M2", "M3"):
        yield from enumerate(_solve(method, moments, setting) for setting in settings)
        return
    # Imported late: only these two need torch.
    from .adversarial import fit_adversarial

    for rank in sorted({setting["rank"] for setting in settings}):
        chosen = [at for at, setting in enumerate(settings) if setting["rank"] == rank]
        pairs = [(settings[at]["regularization"], settings[at]["fairness_weight"]) for at in chosen]
        # Again, since torch brings a pool of its own.
        with threadpool_limits(1):
            models = fit_adversarial(method, sample, moments, rank, pairs)
        yield from zip(chosen, models, strict=True)


def _solve(method: str, moments: Moments, setting: Setting) -> LinearModel:
    if method == FLOOR:
        return LinearModel.on(np.zeros((len(moments.variation), 0)), moments, penalty=1.0)
    if method.startswith("STL"):
        return fit_single_task(moments, method != "STL", **setting)
    return fit_multitask(moments, _CONSTRAINTS[method], **setting)
