"""Runs FaRULi in four orders beside its rivals, and writes the tables and figures."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import NonNegativeInt, PositiveInt

from lifelong_fair import ConfigError, DataError, TrainingError
from lifelong_fair.boards.grid.plan import Plan, plan
from lifelong_fair.boards.grid.running import carry_out
from lifelong_fair.boards.grid.suite import GridConfig, grid_config
from lifelong_fair.boards.ranking.published import published_of, published_titles
from lifelong_fair.boards.ranking.sorting import tracks_of
from lifelong_fair.metrics.classes import Binary
from lifelong_fair.safe_writes import locked, require_ours
from lifelong_fair.store.grid_cells import FINISHED, INAPPLICABLE, status_of

from ..outputs import Outputs
from . import paper, plots, report, tables

_OUTPUTS = Outputs(
    {
        "claims": "rival,metric,benchmark,difference,",
        "differences": "rival,metric,benchmark,difference,",
        "reordering": "metric,benchmark,difference,difference_low,",
        "results": "benchmark,method,seeds,accuracy,accuracy_low,",
        "trends": "benchmark,method,tasks,accuracy,dp_gap,",
        "orders": "benchmark,method,seed,order,agreement",
        "distances": "benchmark,task,divergence,sd,chosen",
    },
    [*(f"trend-{metric}" for metric in tables.ALONG_THE_STREAM), "differences"],
    report.HEADING,
)


class FaruliStudy:
    """What re-ordering is worth, the order on Law School, and FaRULi against FaMTL.

    Parameters
    ----------
    out
        The folder to write. The same command again resumes.
    repetitions
        How many seeds.
    benchmarks
        Names or YAML benchmarks. The default is the supplement's six.
    seed
        The first seed.
    workers
        Processes. The default is one per core.
    progress
        Show a progress bar.
    published
        Take from the published records the runs that they hold.
    strategy
        FaRULi's options, for every order.
    shifting
        Also run oulad, rotated_digits and fairface, which stay out of the mean.
    """

    def __init__(
        self,
        out: Path,
        repetitions: PositiveInt = 5,
        benchmarks: tuple[Any, ...] = paper.BENCHMARKS,
        seed: NonNegativeInt = 0,
        workers: PositiveInt | None = None,
        progress: bool = False,
        published: bool = False,
        strategy: Mapping[str, Any] | None = None,
        shifting: bool = False,
    ) -> None:
        self.apart = paper.SHIFTING if shifting else ()
        benchmarks = (*(one for one in benchmarks if one not in self.apart), *self.apart)
        self.out, self.benchmarks, self.published = out, benchmarks, published
        self.options = dict(strategy or {})
        self.grid = {"out": out, "seeds": repetitions, "first_seed": seed, "settings": 1}
        self.grid |= {"workers": workers, "progress": progress, "keep_models": False}

    def run(self) -> dict[str, pd.DataFrame]:
        """The tables by name, each also written as a CSV file."""
        planned = self._plan()
        require_ours(_OUTPUTS.marks(self.out), planned.inputs())
        with locked(self.out):
            rows = self._board_rows(planned)
            differences = tables.differences(rows, self.apart)
            found = {
                "claims": tables.claims(differences),
                "differences": differences,
                "reordering": tables.reordering(differences),
                "results": tables.results(rows),
                "trends": tables.trends(rows),
                "orders": tables.orders(rows),
                "distances": tables.distances(rows),
            }
            figures = {
                f"trend-{m}": plots.trend(found["trends"], m) for m in tables.ALONG_THE_STREAM
            }
            figures["differences"] = plots.differences(differences)
            _OUTPUTS.write(self.out, found, figures, report.markdown(found, figures))
        return found

    @staticmethod
    def summary(found: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        """What the command prints."""
        return report.readable_claims(found["claims"])

    def _config(self, **chosen: Any) -> GridConfig:
        return grid_config(None, self.grid | chosen)

    def _plan(self) -> Plan:
        planned = plan(
            self._config(benchmarks=self.benchmarks, strategies=paper.methods(self.options))
        )
        if other := [cell.benchmark for cell in planned.cells if cell.target != "binary"]:
            raise ConfigError(
                f"The paper's study needs a label with two values, which {other[0]} lacks."
            )
        if paper.LAW_SCHOOL not in self.benchmarks:
            return planned
        more = plan(self._config(benchmarks=paper.LAW_SCHOOL, strategies=paper.by_q(self.options)))
        jobs = {job.folder: job for job in (*planned.jobs, *more.jobs)}
        return replace(planned, cells=planned.cells + more.cells, jobs=list(jobs.values()))

    def _board_rows(self, planned: Plan) -> tables.BoardRows:
        titles = dict.fromkeys(cell.benchmark for cell in planned.cells)
        if self.published:
            if not (held := published_titles() & titles.keys()):
                raise ConfigError("None of these benchmarks has published records.")
            for archive in published_of(held, [1]):
                cells = [cell for cell in planned.cells if cell.benchmark in held]
                replace(archive, cells=cells).unpack(self.out)
        carry_out(planned, self._config().execution)
        # fair_mtl learns from no pixels, and the orders can be compared without it.
        planned = planned.without(
            cell
            for cell in planned.cells
            if cell.benchmark in self.apart
            and cell.strategy == paper.FAIR_MTL
            and status_of(cell.folders[0])[0] == INAPPLICABLE
        )
        for job in planned.jobs:
            status, message = status_of(job.folder)
            if status != FINISHED:
                error = DataError if status == INAPPLICABLE else TrainingError
                raise error(f"The run of {job.name} did not finish. {message}")
        (track,) = tracks_of(planned.cells, Binary())
        boards = {board.benchmark: {one.title: one for one in board.rows} for board in track.boards}
        methods = dict.fromkeys(cell.strategy for cell in planned.cells)
        return {t: {m: boards[t][m] for m in methods if m in boards[t]} for t in titles}
