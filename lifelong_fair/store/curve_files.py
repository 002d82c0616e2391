"""``curves/``: what a strategy logged, a file per step, kept so that it can be logged again."""

import math
from pathlib import Path

from lifelong_fair.json_values import read_stored, write_stored

CURVES_FORMAT = 1
TRAIN_AXIS = "train_step"
Point = dict[str, float]


def save_curves(folder: Path, step: int, points: list[Point]) -> None:
    path = _path(folder, step)
    if points:
        path.parent.mkdir(exist_ok=True)
        write_stored(path, CURVES_FORMAT, {"points": points})
    else:
        # An interrupted attempt may have left one.
        path.unlink(missing_ok=True)


def read_curves(folder: Path | None, step: int) -> list[Point]:
    if folder is None or not _path(folder, step).is_file():
        return []
    points = read_stored(_path(folder, step), CURVES_FORMAT)["points"]
    return [{name: math.nan if v is None else v for name, v in one.items()} for one in points]


def _path(folder: Path, step: int) -> Path:
    return folder / "curves" / f"step-{step}.json"
