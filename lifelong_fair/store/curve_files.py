"""``curves/``: what a strategy logged, a file per step, kept so that it can be logged again."""

import math
import re
from pathlib import Path

from lifelong_fair.json_values import read_stored, stored_text
from lifelong_fair.safe_writes import Marks, opening_with, replace_all

CURVES_FORMAT = 1
TRAIN_AXIS = "train_step"
Point = dict[str, float]
_is_curve = opening_with(rb'{\s*"format_version": \d+,\s*"points": ')


def earlier_curves(folder: Path) -> Marks:
    files = (folder / "curves").glob("step-*.json")
    return {path: _is_curve for path in files if re.fullmatch(r"step-\d+", path.stem)}


def save_curves(folder: Path, step: int, points: list[Point]) -> None:
    """With no points, it removes the file that an interrupted attempt may have left."""
    path, text = _path(folder, step), stored_text(CURVES_FORMAT, {"points": points})
    replace_all({path: _is_curve}, {path: text.encode()} if points else {})


def read_curves(folder: Path | None, step: int) -> list[Point]:
    if folder is None or not _path(folder, step).is_file():
        return []
    points = read_stored(_path(folder, step), CURVES_FORMAT)["points"]
    return [{name: math.nan if v is None else v for name, v in one.items()} for one in points]


def _path(folder: Path, step: int) -> Path:
    return folder / "curves" / f"step-{step}.json"
