"""A drifting stream on which to develop adaptation, without a hidden label of `rotated_digits`."""

import numpy as np
import pandas as pd
from scipy.ndimage import affine_transform

from lifelong_fair.benchmarks.rotated_digits import COLOURS, IMAGES, SIDE, RotatedDigits, halved

SHEARS = (0.0, 1.1, 0.44, 1.76, 0.22, 1.32, 0.66, 1.54, 0.88)


class ShearedDigits(RotatedDigits):  # type: ignore[misc]
    """The 6,000 digits of its labelled task, and the 6,000 that it leaves out, ever more sheared.

    Each of the eight later tasks has all of the second kind. So test rows of one are training rows
    of another, and its figures serve only to compare settings.
    """

    def read(self, *contents: bytes) -> pd.DataFrame:
        images = np.frombuffer(contents[0], np.uint8, offset=16).reshape(-1, SIDE, SIDE)
        digits = np.frombuffer(contents[1], np.uint8, offset=8).astype(int)
        random, spare = np.random.default_rng(0), np.arange(IMAGES - self.rows, IMAGES)
        tasks = []
        for shear in SHEARS:
            own = random.permutation(spare) if shear else np.arange(self.rows)
            matrix, offset = [[1, 0, 0], [0, 1, shear], [0, 0, 1]], [0, -shear * (SIDE - 1) / 2, 0]
            grey = halved(affine_transform(images[own], matrix, offset, order=1))
            colour = ((digits[own] >= 5) == (random.random(len(own)) < self.agreement)).astype(int)
            halves = np.array(list(COLOURS.values()), np.uint8)[colour, None, None]
            columns = {
                "digit": pd.Series(list(grey[..., None] // 2 * halves), dtype=object),
                "label": digits[own] if self.classes > 2 else digits[own] >= 5,
                "colour": np.array(list(COLOURS))[colour],
            }
            tasks.append(pd.DataFrame(columns).assign(angle=str(shear)))
        frame = pd.concat(tasks, ignore_index=True)
        return frame.assign(angle=pd.Categorical(frame["angle"], map(str, SHEARS), ordered=True))
