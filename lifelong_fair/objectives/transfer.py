"""Forgetting and forward transfer, from step x task matrices."""

import numpy as np

from lifelong_fair.objectives.figures import Counts, Floats

# +1 where a higher figure is better.
DIRECTION = {"balanced_accuracy": 1, "dp_gap": -1, "mae": -1, "mean_gap": -1}


def transfer_per_task(matrices: dict[str, Floats], learned_at: Counts) -> dict[str, Floats]:
    """Per task: what was lost after its step, and what was gained before it.

    Forgetting is positive when the final figure is worse than right after the task was learned.
    Forward transfer is positive when the figure just before the task was learned is better than
    after the first step. Each is NaN where no step lies in between.
    """
    tasks = np.arange(len(learned_at))
    figures = {}
    for name in filter(matrices.__contains__, DIRECTION):
        quality = DIRECTION[name] * matrices[name]
        lost = quality[learned_at, tasks] - quality[-1]
        gained = quality[learned_at - 1, tasks] - quality[0]
        figures[f"forgetting_{name}"] = np.where(learned_at < len(quality) - 1, lost, np.nan)
        figures[f"forward_transfer_{name}"] = np.where(learned_at > 1, gained, np.nan)
    return figures
