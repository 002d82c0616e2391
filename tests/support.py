"""Data and small strategies that several test files share."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from torch import nn

import lifelong_fair as lf
from lifelong_fair.benchmarks.movielens import unpacked_folder
from lifelong_fair.boards.grid.workers import attempt
from lifelong_fair.options import options_of
from lifelong_fair.registry import find_class

TESTS = Path(__file__).parent
ROOT = TESTS.parent
IMPORTABLE = {"PYTHONPATH": os.pathsep.join(map(str, (TESTS, ROOT)))}
ROLES = {"label": "hired", "sensitive": "sex", "task": "city"}
ROLE_FLAGS = ["--label", "hired", "--sensitive", "sex", "--task", "city"]
GRADE_ROLES = {"label": "grade", "sensitive": "sex", "task": "school", "target": "classes"}
SMALL = {"name": "synthetic", "rows": 200, "tasks": 4}
QUICK_FARULI = {
    "name": "faruli",
    "width": 8,
    "depth": 3,
    "first_batches": 12,
    "batches": 6,
    "domain_batches": 6,
}


def applicants(rows=360, seed=0):
    """Three cities; Zürich is the largest. `height` is a proxy for sex."""
    random = np.random.default_rng(seed)
    sex = random.choice(["Female", "Male"], rows)
    skill = random.normal(size=rows).round(2)
    height = (random.normal(170, 5, rows) + 8 * (sex == "Male")).round(1)
    hired = skill + (height - 174) / 8 + random.normal(0, 0.5, rows) > 0
    return pd.DataFrame(
        {
            "city": random.choice(["Zürich", "Köln", "São Paulo"], rows, p=[0.5, 0.3, 0.2]),
            "skill": skill,
            "height": height,
            "salary": random.integers(800, 90_000, rows),
            "degree": random.choice(["BSc", "MSc", "École"], rows),
            "sex": sex,
            "hired": np.where(hired, "Yes", "No"),
        }
    )


def graded(rows=900):
    """Four grades, one in each quadrant of two marks. Women lean to the side of B and D."""
    random = np.random.default_rng(0)
    sex, x = random.choice(["F", "M"], rows), random.normal(size=(rows, 3))
    x[:, 0] += np.where(sex == "F", 0.7, -0.7)
    grade = np.array(list("ABCD"))[(x[:, 0] > 0) + 2 * (x[:, 1] > 0)]
    frame = pd.DataFrame(x, columns=["essay", "exam", "noise"]).assign(sex=sex, grade=grade)
    height = random.normal(size=rows) + 3 * (sex == "M")
    return frame.assign(height=height, school=random.choice(["north", "south"], rows))


def months(tasks, rows=100, seed=0, uneven=False):
    """In time order. The label's relation to the features reverses in the fourth month."""
    random = np.random.default_rng(seed)
    month = np.repeat(np.arange(tasks), rows + uneven * 100 * np.arange(tasks))
    sex, x = np.arange(len(month)) % 2, random.normal(size=(len(month), 3))
    x[:, 1] += 0.6 * sex - 0.3
    y = np.where(month < 3, 1, -1) * (x[:, 0] + x[:, 1]) + random.normal(0, 0.6, len(month)) > 0
    frame = pd.DataFrame(x).add_prefix("x")
    return frame.assign(y=y.astype(int), sex=np.array(["f", "m"])[sex], month=month)


def new_classes(rows=150, classes=6):
    """Two new classes in each task, and more rows of later ones. Group b is the noisier."""
    random = np.random.default_rng(0)
    y = np.repeat(np.arange(classes), rows + 20 * np.arange(classes))
    group = random.integers(2, size=len(y))
    noise = random.normal(size=(len(y), 4)) * (0.5 + group[:, None])
    frame = pd.DataFrame(1.5 * random.normal(size=(classes, 4))[y] + noise).add_prefix("x")
    return frame.assign(y=y, group=np.array(["a", "b"])[group], task=y // 2)


def stripes(rows=240, classes=2, seed=0):
    """A benchmark of noisy 16 x 16 images, whose label is the place of a bright stripe."""
    random = np.random.default_rng(seed)
    label, group = random.integers([classes, 2], size=(rows, 2)).T
    images = random.integers(90, size=(rows, 16, 16, 3), dtype=np.uint8)
    images[np.arange(16) // 4 == label[:, None]] += 160
    frame = pd.DataFrame({"image": list(images), "label": label, "group": group})
    roles = {"label": "label", "sensitive": "group", "task": "task", "image": "image"}
    roles |= {"target": "classes" if classes > 2 else "binary", "pixels": True, "image_size": 16}
    return {"data": frame.assign(task=np.arange(rows) % 2), **roles}


def photographs(folder, rows=80, seed=0):
    """Writes `stripes` as files, and gives the table that lists them."""
    frame = stripes(rows, seed=seed)["data"].set_axis(["photo", "good", "sex", "site"], axis=1)
    (folder / "all").mkdir(parents=True)
    names = [f"all/shot {row}.png" for row in frame.index]
    for name, image in zip(names, frame["photo"], strict=True):
        Image.fromarray(image).save(folder / name)
    frame.assign(photo=names).to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


def reviews(rows=80):
    """Each is of its own, and says plainly whether it is good."""
    words, at = ["awful", "lovely", "dreadful", "delicious", "horrible", "superb"], np.arange(rows)
    texts = [f"The meal at table {row}, frankly, was {words[row % 6]}." for row in at]
    return pd.DataFrame({"review": texts, "good": at % 2, "sex": at // 2 % 2, "site": at // 4 % 2})


def notices(table):
    return "\n".join(table.notices)


def require_data(benchmark):
    if benchmark == "movielens" and unpacked_folder():
        return
    for file in getattr(find_class("benchmark", benchmark), "files", ()):
        if file.locate() is None:
            pytest.skip(f"{file.path} is not here: set LIFELONG_FAIR_DATA to a folder with it")


def flags(kind, choice):
    """A mapping such as `SMALL` as command-line words."""
    words = []
    for key, value in choice.items():
        words += [f"--{kind}" if key == "name" else f"--{kind}.{key}", str(value)]
    return words


def run_here(work, jobs, *_, done=None):
    """A stand-in for the pool of workers, which has tests of its own."""
    for job in jobs:
        if done is not None:
            done.append(job)
        yield job, attempt(partial(work, job))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)


@contextmanager
def started(*words, variables=None, **kwargs):
    """A process that can import these helpers. It and its children end with the block."""
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    environment = os.environ | IMPORTABLE | loopback | (variables or {})
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | kwargs
    words = [str(word) for word in words]
    with subprocess.Popen(words, env=environment, start_new_session=True, **output) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def command(*words, **kwargs):
    """Run the installed command in a process of its own, with these helpers importable."""
    program = Path(sys.executable).with_name("lifelong-fair")
    environment = os.environ | IMPORTABLE
    return subprocess.run(
        [program, *map(str, words)],
        capture_output=True,
        text=True,
        env=environment,
        timeout=300,
        **kwargs,
    )


class Linear(lf.Strategy):
    """The least that a strategy writes."""

    def __init__(self, learning_rate: float = 0.05):
        super().__init__()
        self.learning_rate = learning_rate

    def build(self, schema):
        self.layer = nn.Linear(schema.n_features, 1)

    def forward(self, x):
        return self.layer(x).squeeze(1)

    def loss(self, batch):
        return lf.class_balanced_loss(self(batch.x), batch.y)


class Signalled(Linear):
    """Sends its own process the planned signal, in the middle of the second task's fit."""

    plan = {"signal": None}
    epochs, batch_size = 3, 20

    def loss(self, batch):
        if self.plan["signal"] and batch.task[0] == 1 and self.global_step == 4:
            os.kill(os.getpid(), self.plan["signal"])
        return super().loss(batch)


class Crash(Exception):
    pass


def crash_at_step(monkeypatch, cls, index):
    """Make `cls` fail once it has learned step `index`, before that step is saved."""
    learn = cls.learn

    def failing(self, step, fit):
        report = learn(self, step, fit)
        if step.index == index:
            raise Crash
        return report

    monkeypatch.setattr(cls, "learn", failing)


@contextmanager
def crashing(cls, index):
    """The run in the block must fail as `crash_at_step` says."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Crash):  # noqa: PT012
        crash_at_step(patch, cls, index)
        yield


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def slow_but(values, *always):
    """Parameters, of which `make test` takes only some and `make test-all` every one."""
    return [value if value in always else slow(value) for value in values]


def built_in(name):
    return find_class("strategy", name)


def known(name, **options):
    """Those of `options` that this strategy has."""
    return {key: value for key, value in options.items() if key in options_of(built_in(name))}


def quick(name):
    """A built-in strategy with its training cut short."""
    if name in ("faruli", "unfairl"):
        return QUICK_FARULI | {"name": name}
    short = {"epochs": 2, "first_batches": 8, "batches": 4, "small_task_rows": 0}
    short |= {"cell_batches": 4, "adapt_batches": 5, "iterations": 2, "units": 90}
    if name == "icarl":  # Choosing its exemplars takes the square of their number.
        short["memory"] = 32
    return {"name": name} | known(name, **short)


def adversary_loss(strategy_class, guesses, group):
    """What ALFR or LAFTR trains its adversary on, for one batch of these groups."""
    strategy = strategy_class(gap_memory=0)
    strategy.n_groups = guesses.shape[1]
    return strategy._adversary_loss(guesses, [lf.Rows(guesses, group, group, group)])
