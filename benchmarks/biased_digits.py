"""Biased MNIST: the background's colour gives a training image's digit away."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lifelong_fair import About, DataFile, TableBenchmark, TaskTable
from lifelong_fair.benchmarks.rotated_digits import IMAGES, SIDE, URL, RotatedDigits
from lifelong_fair.data.split import TEST, TRAIN, VALIDATION

TEST_SHA256 = {
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
TEST_IMAGES = 10_000
# By digit: red, green and blue.
COLOURS = (
    *((255, 0, 0), (0, 255, 0), (255, 255, 0), (0, 0, 255), (255, 166, 0)),
    *((128, 0, 128), (0, 255, 255), (255, 191, 204), (204, 255, 0), (150, 75, 0)),
)
OWN_IN_TRAINING, OWN_HELD_OUT = 0.95, 0.5
TASKS = [f"{digit} and {digit + 1}" for digit in range(0, 10, 2)]


class BiasedDigits(TableBenchmark):
    """The digit, by whether its background has the digit's own colour, two new digits a task."""

    about = About(
        source=URL,
        licence=RotatedDigits.about.licence,
        citation=RotatedDigits.about.citation,
        task_sizes=(14780, 14131, 13137, 14169, 13783),
        group_shares={"other colour": 0.152, "own colour": 0.848},
        weaknesses="The bias is artificial, and the groups are no people. Every seed has the same "
        "rows and colours, so the spread over seeds leaves out the test rows' sampling noise.",
    )
    files = (
        *RotatedDigits.files,
        *(DataFile(f"mnist/{name}", sha, f"{URL}{name}.gz") for name, sha in TEST_SHA256.items()),
    )
    label = "label"
    target = "classes"
    sensitive = "background"
    task = "digits"
    first_task = TASKS[0]
    image = "digit"
    image_size = SIDE
    pixels = True

    def load(self) -> TaskTable:
        table = super().load()
        return replace(table, part=_parts()[table.origin["row"]])

    def frame(self) -> pd.DataFrame:
        """MNIST's training images, then its test images. It is quicker to make than to cache."""
        return self.read(*(file.read() for file in self.files))

    def read(self, *contents: bytes) -> pd.DataFrame:
        grey = np.concatenate([np.frombuffer(one, np.uint8, offset=16) for one in contents[::2]])
        digit = np.concatenate([np.frombuffer(one, np.uint8, offset=8) for one in contents[1::2]])
        # A bit generator's raw stream is the same in every NumPy release.
        draw, step = np.random.PCG64(1).random_raw((2, len(digit)))
        is_own = draw / 2**64 < np.where(_parts() == TRAIN, OWN_IN_TRAINING, OWN_HELD_OUT)
        colour = np.where(is_own, digit, (digit + 1 + step % 9) % 10)
        strokes = (grey > 0).reshape(-1, 1, SIDE, SIDE) * np.uint8(255)
        drawn = strokes | np.array(COLOURS, np.uint8)[colour, :, None, None]
        return pd.DataFrame(
            {
                "digit": pd.Series(list(drawn.transpose(0, 2, 3, 1)), dtype=object),
                "label": digit.astype(int),
                "background": pd.Categorical.from_codes(1 * is_own, ["other colour", "own colour"]),
                "digits": pd.Categorical.from_codes(digit // 2, TASKS),
            }
        )


def _parts() -> np.ndarray:
    """A tenth of the training images are for validation."""
    part = np.repeat(np.array([TRAIN, TEST], np.int8), [IMAGES, TEST_IMAGES])
    part[np.random.PCG64(0).random_raw(IMAGES).argsort(kind="stable")[: IMAGES // 10]] = VALIDATION
    return part
