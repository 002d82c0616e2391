"""Runs the four methods of the published Biased MNIST table by its recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import NonNegativeInt, PositiveInt

from lifelong_fair import TrainingError, run_grid
from lifelong_fair.markup import markdown_table
from lifelong_fair.safe_writes import locked, require_ours
from lifelong_fair.store.grid_cells import FINISHED

from .outputs import Outputs

BENCHMARK = "biased_digits"
# Accuracy and gap, from the results kept in github.com/fairpd/fairpd at b198b0b.
PUBLISHED = {
    "memory_replay": (0.910, 0.126),
    "balanced_replay": (0.913, 0.107),
    "fsw": (0.909, 0.119),
    "joint": (0.944, 0.108),
}
MEASURES = {"accuracy": "balanced_accuracy", "gap": "tpr_gap"}
_SCENARIO = {"labelled": "all", "scored": "seen", "criterion": "equal_opportunity"}
_OUTPUTS = Outputs({"table": "benchmark,method,seeds,accuracy,"}, (), "# Biased MNIST, run again")
_KEY = """\
`accuracy` is the mean recall of the classes so far. `gap` is the mean over those classes of the \
difference between the groups' recalls, with no correction for noise. Each is a mean over the \
steps, on test rows, and then over the seeds, whose standard deviation is in brackets. The \
published figures are second-hand, from github.com/fairpd/fairpd. `grid.csv` has every run."""


class BiasedMnistStudy:
    """Replay, its group-balanced form, FSW and joint training, beside their published figures.

    Parameters
    ----------
    out
        The folder to write. The same command again resumes.
    repetitions
        How many seeds.
    benchmarks
        Names or YAML benchmarks. Only the default has published figures.
    seed
        The first seed.
    workers
        Processes. The default is one per core.
    progress
        Show a progress bar.
    strategy
        Options for all four methods.
    """

    def __init__(
        self,
        out: Path,
        repetitions: PositiveInt = 5,
        benchmarks: tuple[Any, ...] = (BENCHMARK,),
        seed: NonNegativeInt = 0,
        workers: PositiveInt | None = None,
        progress: bool = False,
        strategy: Mapping[str, Any] | None = None,
    ) -> None:
        methods = [{**(strategy or {}), "name": name, "title": name} for name in PUBLISHED]
        self.out = out
        self.grid = {"benchmarks": benchmarks, "strategies": methods, "settings": 1, **_SCENARIO}
        self.grid |= {"out": out, "seeds": repetitions, "first_seed": seed, "probes": False}
        self.grid |= {"workers": workers, "progress": progress, "keep_models": False}

    def run(self) -> dict[str, pd.DataFrame]:
        """The one table by its name, which is also written as a CSV file."""
        require_ours(_OUTPUTS.marks(self.out))
        runs = run_grid(None, **self.grid).rename(columns={"strategy": "method"})
        for run in runs[runs["status"] != FINISHED].itertuples():
            raise TrainingError(f"{run.method} did not finish on seed {run.seed}. {run.message}")
        by_method = runs.groupby(["benchmark", "method"], sort=False)
        table = by_method.size().to_frame("seeds")
        for at, (name, measure) in enumerate(MEASURES.items()):
            table[name], table[f"{name}_sd"] = by_method[measure].mean(), by_method[measure].std()
            theirs = {(BENCHMARK, method): pair[at] for method, pair in PUBLISHED.items()}
            table[f"published_{name}"] = pd.Series(theirs)
        found = {"table": table.reset_index()}
        report = [_OUTPUTS.heading, _KEY, markdown_table(self.summary(found))]
        with locked(self.out):
            _OUTPUTS.write(self.out, found, {}, "\n\n".join(report) + "\n")
        return found

    @staticmethod
    def summary(found: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        """What the command prints."""
        table = found["table"]
        shown = table[["benchmark", "method", "seeds"]]
        for name in MEASURES:
            shown[name] = _text(table[name], "{:.3f}") + _text(table[f"{name}_sd"], " ({:.3f})")
            shown[f"published {name}"] = _text(table[f"published_{name}"], "{:.3f}")
        return shown


def _text(values: pd.Series, style: str) -> pd.Series:
    return values.map(lambda value: "" if pd.isna(value) else style.format(value))
