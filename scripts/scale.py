"""Peak memory and time of one run on a generated CSV: the source of the limits' figures."""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image

BLOCK_ROWS = 20_000
TEXT_COLUMNS = 5
ROLE_COLUMNS = 3


def write_csv(path: Path, rows: int, columns: int, tasks: int) -> None:
    """Five text columns of ten values; the other features are floats at full precision."""
    random = np.random.default_rng(0)
    for start in range(0, rows, BLOCK_ROWS):
        size = min(BLOCK_ROWS, rows - start)
        x = random.normal(size=(size, columns - TEXT_COLUMNS - ROLE_COLUMNS))
        frame = pd.DataFrame(x).add_prefix("x")
        for number in range(TEXT_COLUMNS):
            frame[f"text{number}"] = random.choice(list("abcdefghij"), size)
        frame["group"] = np.where(x[:, 1] + random.normal(size=size) > 0, "a", "b")
        frame["label"] = x[:, 0] + x[:, 1] + random.normal(size=size) > 0
        frame["task"] = random.integers(tasks, size=size)
        frame.to_csv(path, mode="a", header=not start, index=False)


def write_images(path: Path, rows: int, side: int, tasks: int) -> None:
    """A file of noise for each row, which is redder for one group and greener for one label."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers([2, 2, tasks], size=(rows, 3)))
    frame.columns = ["group", "label", "task"]
    for row, group, label, _ in frame.itertuples():
        pixels = random.integers(200, size=(side, side, 3)) + 20 * np.array([group, label, 0])
        Image.fromarray(pixels.astype(np.uint8)).save(path.with_name(f"{row}.jpg"))
    frame.assign(image=[f"{row}.jpg" for row in frame.index]).to_csv(path, index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--tasks", type=int, default=5)
    parser.add_argument("--strategy", default="faruli")
    parser.add_argument("--pixels", type=int, metavar="SIDE", help="Images in place of columns.")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        data = Path(folder) / "rows.csv"
        words = ["run", "--data", str(data), "--out", f"{folder}/run", "--strategy", given.strategy]
        words += ["--label", "label", "--sensitive", "group", "--task", "task"]
        if given.pixels:
            write_images(data, given.rows, given.pixels, given.tasks)
            words += ["--image", "image", "--pixels", "--image-size", str(given.pixels)]
        else:
            write_csv(data, given.rows, given.columns, given.tasks)
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "lifelong_fair", *words], check=True)
        seconds, size = time.perf_counter() - start, data.stat().st_size
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024  # Linux counts KiB.
    print(f"table {size / 1e9:.2f} GB, peak memory {peak / 1e9:.2f} GB, {seconds:.0f} s")


if __name__ == "__main__":
    main()
