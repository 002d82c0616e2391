"""The options of ``lifelong-fair verify``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt


@dataclass(frozen=True, kw_only=True)
class Verification:
    """How an entry is checked.

    Parameters
    ----------
    out
        A folder for the entry's source, which you can read there, and for the re-runs.
    trust_code
        Run the entry's source, with your own rights. Without, nothing is re-run.
    suite
        The suite to hold it to. The default is the packaged one that the entry names.
    sample
        How many of its runs to do again.
    seed
        Chooses the sample. The default is a random one, which an entrant cannot foresee.
    workers
        Runs at a time. The default is one per GPU or core.
    progress
        Show a progress bar.
    """

    out: Path
    trust_code: bool = False
    suite: str | Path | None = None
    sample: Annotated[int, Field(ge=4)] = 12
    seed: NonNegativeInt | None = None
    workers: PositiveInt | None = None
    progress: bool = False
