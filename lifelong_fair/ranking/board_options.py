"""A leaderboard's options beyond a grid's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from lifelong_fair.config import LoggerFactory, Project
from lifelong_fair.sweep.suite import MANY

DEFAULT_SUITE = "quick"
PUBLISHED_SUITE = "paper"


@dataclass(frozen=True, kw_only=True)
class Publishing:
    """What is ranked, and where it goes.

    Parameters
    ----------
    merge
        Other grids' folders or archives, whose records are copied in first.
    published
        Rank against the published records, without running their strategies. The default suite
        is then paper.
    show
        Rows to pick out beside your own. The LaTeX table then holds only these, and yours unless
        you name some of them.
    run
        Run what the suite lacks. Without, only rank what is there.
    figures
        Draw the figures.
    wandb
        Log each run and the leaderboard to this W&B project; offline unless you are logged in.
    logger
        Log each run to another Lightning logger: csv, tensorboard, or module:function, which is
        given the run's name and returns one.
    """

    merge: Annotated[tuple[Path, ...], MANY] = ()
    show: Annotated[tuple[str, ...], MANY] = ()
    run: bool = True
    figures: bool = True
    wandb: Project | None = None
    logger: LoggerFactory | None = None
    published: bool = False
