"""How often one training step waits for the simulated GPU. `make speed` prints it too."""

from collections import Counter
from tempfile import TemporaryDirectory

import pytest
from simulated_gpu import on_simulated_gpu, traffic

import lifelong_fair as lf
from lifelong_fair.runner.fitting.curves import LOG_EVERY, Curves
from lifelong_fair.runner.fitting.fit import Fitter
from lifelong_fair.runner.trainee import Trainee
from support import SMALL, quick

# What is done now and then comes this often, so that short fits have it all in one step.
PERIOD = LOG_EVERY
_PERIODIC = "runner.fitting.guard.CHECK_EVERY", "strategy.batches._DRAWN_AT_ONCE"


def of_built_ins():
    """The waits of each step that any of them takes."""
    return [waits for name in lf.list_strategies() for waits in step_waits(quick(name))]


@on_simulated_gpu
def step_waits(strategy, **settings):
    """The waits of each step, which lasts from one batch of a fit to the same point of the next.

    So moving a model and its rows there and back, once for each fit, is no part of any.
    """
    strategy = strategy | {key: PERIOD + 2 for key in strategy if key.endswith("batches")}
    if "epochs" in strategy:  # Beside a number of batches, it is only an upper limit.
        strategy["epochs"] = 1000 if "batches" in strategy else PERIOD + 2
    steps, began = [], []

    def set_attribute(curves, name, value):
        if name == "position" and value > vars(curves).get(name, 0):
            steps.extend(seen.waits - before for before in began)
            began[:] = [Counter(seen.waits)]
        vars(curves)[name] = value

    def apart(function):
        def called(*arguments, **options):
            began.clear()
            answer = function(*arguments, **options)
            began.clear()
            return answer

        return called

    with pytest.MonkeyPatch.context() as patch, traffic() as seen, TemporaryDirectory() as out:
        for constant in _PERIODIC:
            patch.setattr(f"lifelong_fair.{constant}", PERIOD)
        patch.setattr(Curves, "__setattr__", set_attribute)
        patch.setattr(Fitter, "__call__", apart(Fitter.__call__))
        patch.setattr(Trainee, "learn", apart(Trainee.learn))
        usual = {"labelled": "all", "probes": False, "curves": True, "accelerator": "gpu"}
        lf.run(SMALL | {"tasks": 2, "rows": 100}, strategy, out=out, **usual | settings)
    return steps
