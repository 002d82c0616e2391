"""Runs the trials in parallel, keeps each as it ends, and writes the tables and figures."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd
from joblib import cpu_count
from pydantic import NonNegativeInt, PositiveInt

from lifelong_fair import ConfigError, DataError, TaskTable, TrainingError
from lifelong_fair.boards.grid.workers import run_all
from lifelong_fair.config import benchmark_config
from lifelong_fair.data.benchmark import load_benchmark
from lifelong_fair.errors import Failure
from lifelong_fair.json_values import read_stored, write_stored
from lifelong_fair.safe_writes import locked, require_ours
from lifelong_fair.store.result import PROTOCOL_VERSION
from lifelong_fair.store.table_files import tables_in
from lifelong_fair.strategies import multitask
from lifelong_fair.tracking.progress import tracking

from ..outputs import Outputs
from . import paper, plots, report, tables
from .data import require_usable
from .methods import GRIDS, METHODS, Grid
from .trial import Row, run_trial

log = logging.getLogger("lifelong_fair")
TRIAL_FORMAT = 1
PAPER_BENCHMARKS = ("school", "movielens")
_CASE = "selection,benchmark,tasks,group_input"
_OUTPUTS = Outputs(
    {
        "table1": f"{_CASE},method,",
        "table2": f"{_CASE},method,",
        "claims": f"{_CASE},claim,",
        "bounds": "selection,benchmark,group_input,method,figure,",
        "repetitions": "method,benchmark,repetition,group_input,",
    },
    ["figure1", "figure2"],
    report.HEADING,
)
# Or torch's optimizers start CUDA, which fails under an old driver.
_ONE_CORE = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


class _Trial(NamedTuple):
    method: str
    benchmark: str
    repetition: int
    group_input: str


class FairMtlStudy:
    """Tables 1 and 2 and both figures of Oneto et al., with the paper's numbers beside ours.

    Parameters
    ----------
    out
        The folder to write. The same command again resumes.
    grid
        quick, or paper: the paper's own grid, 10 folds and 30 repetitions, which takes days.
    repetitions
        How many, instead of the grid's 5 or 30.
    benchmarks
        Names or YAML benchmarks. The default is school, and movielens if it can be had.
    seed
        The first repetition's seed.
    workers
        Processes. The default is one per core.
    progress
        Show a progress bar.
    """

    def __init__(
        self,
        out: Path,
        grid: Literal["quick", "paper"] | Grid = "quick",
        repetitions: PositiveInt | None = None,
        benchmarks: tuple[Any, ...] = (),
        seed: NonNegativeInt = 0,
        workers: PositiveInt | None = None,
        progress: bool = False,
    ) -> None:
        chosen = GRIDS[grid] if isinstance(grid, str) else grid
        self.grid = replace(chosen, repetitions=repetitions or chosen.repetitions)
        self.out, self.benchmarks, self.seed = out, benchmarks, seed
        self.workers, self.progress = workers or cpu_count(), progress

    def run(self) -> dict[str, pd.DataFrame]:
        """The tables by name, each also written as a CSV file."""
        data, left_out = self._load()
        with locked(self.out):
            rows = self._trial_rows(data)
            found = {
                "table1": tables.comparison(rows, paper.TABLE_1),
                "table2": tables.comparison(rows, paper.TABLE_2),
                "claims": tables.claims(rows),
                "bounds": tables.bounds(rows),
                "repetitions": rows,
            }
            figures = {
                "figure1": plots.figure_1(found["table1"]),
                "figure2": plots.figure_2(found["table2"]),
            }
            text = report.markdown(self.grid, found, left_out, [f"{name}.png" for name in figures])
            _OUTPUTS.write(self.out, found, figures, text)
        return found

    @staticmethod
    def summary(found: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        """What the command prints."""
        both = pd.concat([found["table1"], found["table2"]])
        both = both.query("selection == 'two_step' and group_input == 'out' and tasks == 'new'")
        both = both.drop_duplicates(["benchmark", "method"]).sort_values("benchmark", kind="stable")
        return report.readable(both).drop(columns=["group", "mean gap"])

    def _load(self) -> tuple[dict[str, TaskTable], list[str]]:
        data: dict[str, TaskTable] = {}
        left_out = []
        for choice in self.benchmarks or PAPER_BENCHMARKS:
            try:
                loaded = load_benchmark(benchmark_config({"benchmark": choice})[0])
                name, table = loaded.title, loaded.table
            except DataError as error:
                if self.benchmarks or choice == PAPER_BENCHMARKS[0]:
                    raise
                left_out.append(f"{choice}. {error}")
                log.warning("Left out %s", left_out[-1])
                continue
            if name in data:
                raise ConfigError(f"Two benchmarks are called {name!r}. Give one another name.")
            require_usable(name, table)
            require_ours(_OUTPUTS.marks(self.out), tables_in(loaded.config.get("data")))
            data[name] = table
        return data, left_out

    def _trial_rows(self, data: Mapping[str, TaskTable]) -> pd.DataFrame:
        seeds = range(self.seed, self.seed + self.grid.repetitions)
        cases = product(seeds, data, ("out", "in"), METHODS)
        trials = [_Trial(method, name, seed, group) for seed, name, group, method in cases]
        # Another number of repetitions changes no trial.
        facts = repr(replace(self.grid, repetitions=0)) + _source_hash() + str(PROTOCOL_VERSION)
        identities = {name: table.fingerprint() + facts for name, table in data.items()}
        paths = {trial: self._path(trial, identities[trial.benchmark]) for trial in trials}
        missing = [trial for trial in trials if not paths[trial].exists()]
        jobs = [(trial, data[trial.benchmark], self.grid) for trial in missing]
        with (
            tracking(len(trials), len(trials) - len(missing), self.progress) as advance,
            closing(run_all(_work, jobs, [_ONE_CORE] * self.workers)) as outcomes,
        ):
            for (trial, *_), outcome in outcomes:
                name = f"{trial.method} on {trial.benchmark}"
                if isinstance(outcome, Failure):
                    raise TrainingError(f"The trial of {name} failed. {outcome.message}")
                write_stored(paths[trial], TRIAL_FORMAT, {"rows": outcome})
                advance(name)
        rows = [
            trial._asdict() | row
            for trial in trials
            for row in read_stored(paths[trial], TRIAL_FORMAT)["rows"]
        ]
        return pd.DataFrame(rows).astype(dict.fromkeys(_MAY_BE_NULL, float))

    def _path(self, trial: _Trial, identity: str) -> Path:
        key = hashlib.sha256(json.dumps([trial, identity]).encode()).hexdigest()
        return self.out / "trials" / f"{key[:24]}.json"


_MAY_BE_NULL: Sequence[str] = ("fair", "fair_shuffled", "squared_mean_gap")


def _work(job: tuple[_Trial, TaskTable, Grid]) -> list[Row]:
    trial, table, grid = job
    return run_trial(table, grid, trial.method, trial.repetition, trial.group_input == "in")


def _source_hash() -> str:
    """Of the study's own code that computes a trial; the protocol's version covers the rest."""
    here = Path(__file__).parent
    files = [here / f"{name}.py" for name in ("adversarial", "data", "methods", "trial")]
    files += sorted(Path(multitask.__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
