"""MNIST, turned by another angle in each task and drawn in one of two colours."""

import math
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from lifelong_fair import About, ConfigError, DataFile, TableBenchmark

URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
SHA256 = {
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
}
SIDE, IMAGES = 28, 60_000
# Red, green and blue, in halves. Green is shared, so a shape learned in one colour carries over.
COLOURS = {"blue": (0, 1, 2), "orange": (2, 1, 0)}
_ONE = 256
Bytes = NDArray[np.uint8]
_AS_NUMBER = BeforeValidator(lambda value: int(value) if value in ("2", "10") else value)


class RotatedDigits(TableBenchmark):
    """A digit of 5 or more, by stroke colour, from pixels, across 9 angles.

    Parameters
    ----------
    classes
        10 makes the digit itself the label.
    angles
        A task for each, in degrees anticlockwise and in order of arrival.
    rows
        Images per task. No image is in two tasks.
    agreement
        The share of rows whose colour follows the label: orange for 5 or more, and else blue.
    """

    about = About(
        source=URL,
        licence="none found",
        citation="LeCun, Bottou, Bengio and Haffner (1998), Gradient-based learning applied to "
        "document recognition",
        task_sizes=(6000,) * 9,
        group_shares={"blue": 0.502, "orange": 0.498},
        weaknesses="The turn and the colour are artificial, and the groups are no people. The "
        "colour is plain to see, so a model that is not given the group can still read it.",
    )
    files = tuple(DataFile(f"mnist/{name}", sha, f"{URL}{name}.gz") for name, sha in SHA256.items())
    label = "label"
    sensitive = "colour"
    task = "angle"
    image = "digit"
    image_size = SIDE // 2
    pixels = True
    classes: Annotated[Literal[2, 10], _AS_NUMBER] = 2
    angles: Annotated[tuple[int, ...], Field(min_length=1)] = (0, 50, 20, 80, 10, 60, 30, 70, 40)
    rows: Annotated[int, Field(ge=20)] = 6000
    agreement: Annotated[float, Field(ge=0, le=1)] = 0.65

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rows * len(self.angles) > IMAGES or len(set(self.angles)) < len(self.angles):
            raise ConfigError(f"The angles must differ, and rows x angles be at most {IMAGES:,}.")
        if self.classes > 2 and not self.positives and self.target == "binary":
            self.target = "classes"

    def _after_construction(self) -> None:
        if self._given_options.get("target", self.target) != self.target:
            raise ConfigError("Ten classes are no binary label, unless --positive names some.")

    def frame(self) -> pd.DataFrame:
        """It is quicker to make than to cache."""
        return self.read(*(file.read() for file in self.files))

    def read(self, *contents: bytes) -> pd.DataFrame:
        total = self.rows * len(self.angles)
        images = np.frombuffer(contents[0], np.uint8, total * SIDE**2, offset=16)
        digit = np.frombuffer(contents[1], np.uint8, total, offset=8).astype(int)
        by_task = zip(images.reshape(-1, self.rows, SIDE, SIDE), self.angles, strict=True)
        grey = np.concatenate([turned(*task) for task in by_task])
        if self.image_size == SIDE // 2:
            grey = halved(grey)
        # A bit generator's raw stream is the same in every NumPy release.
        agrees = np.random.PCG64(0).random_raw(total) / 2**64 < self.agreement
        colour = ((digit >= 5) == agrees).astype(int)
        drawn = np.empty((*grey.shape, 3), np.uint8)
        for channel, halves in enumerate(np.array(list(COLOURS.values()), np.uint8).T):
            drawn[..., channel] = grey // 2 * halves[colour, None, None]
        names, task = list(map(str, self.angles)), np.arange(total) // self.rows
        return pd.DataFrame(
            {
                "digit": pd.Series(list(drawn), dtype=object),
                "label": digit if self.classes > 2 else digit >= 5,
                "colour": pd.Categorical.from_codes(colour, list(COLOURS)),
                "angle": pd.Categorical.from_codes(task, names, ordered=True),
            }
        )


def halved(images: Bytes) -> Bytes:
    """Far quicker than resizing each image in turn."""
    corners = (images[:, row::2, column::2].astype(np.uint16) for row, column in np.ndindex(2, 2))
    return np.asarray((sum(corners) + 2) // 4, dtype=np.uint8)


def turned(images: Bytes, degrees: int) -> Bytes:
    """Bilinearly, in whole numbers, so that every processor gives the same bytes."""
    cos, sin = (round(2**16 * part(math.radians(degrees))) for part in (math.cos, math.sin))
    # In half pixels from the centre.
    down, across = 2 * np.indices((SIDE, SIDE)) - (SIDE - 1)
    source = np.stack([cos * down + sin * across, cos * across - sin * down])
    (row, column), (below, right) = np.divmod((source + 2**16 * (SIDE - 1)) * _ONE >> 17, _ONE)
    framed = np.pad(images, ((0, 0), (1, 1), (1, 1)))
    total = np.full(images.shape, _ONE**2 // 2, dtype=np.int32)
    for at_row, share in ((row, _ONE - below), (row + 1, below)):
        for at_column, part in ((column, _ONE - right), (column + 1, right)):
            near = framed[:, at_row.clip(-1, SIDE) + 1, at_column.clip(-1, SIDE) + 1]
            total += near * (share * part).astype(np.int32)
    return (total // _ONE**2).astype(np.uint8)
