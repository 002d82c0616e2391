import re
import shutil
from contextlib import contextmanager

import pytest
import torch
from filelock import FileLock
from torch import nn

import lifelong_fair as lf
from lifelong_fair import safe_writes
from lifelong_fair.store import run_folder as folder_module
from lifelong_fair.store import step_journal
from lifelong_fair.strategies.faruli import FaRULi
from support import QUICK_FARULI, ROLES, SMALL, Crash, Linear, crashing


class Growing(Linear):
    """Has every kind of state: a layer per task, a growing buffer, rows, JSON and notes."""

    epochs = 2

    def build(self, schema):
        super().build(schema)
        self.heads = nn.ModuleDict()
        self.register_buffer("means", torch.zeros(0))
        self.memory, self.sizes = lf.Rows.empty(schema.n_features), {}

    def add_task(self, task):
        self.heads[str(task)] = nn.Linear(self.layer.in_features, 1)

    def forward(self, x):
        extra = sum(head(x).squeeze(1) for head in self.heads.values())
        return super().forward(x) + extra + self.means.sum() + len(self.sizes) / 10

    def learn(self, step, fit):
        self.memory = lf.Rows.concat([self.memory, step.rows.labelled()[:20]])
        self.means = torch.cat([self.means, step.rows.x.mean().reshape(1)])
        self.sizes[step.task] = len(step.rows)
        fit(self, lf.Batches.shuffled(self.memory, 8, self.epochs))

    def choose_next(self, lookahead, fit):
        calls = lookahead.notes["calls"] = lookahead.notes.get("calls", 0) + 1
        return lf.NextTask(max(lookahead.pending), dict.fromkeys(lookahead.pending, calls))


def run(strategy=Growing, **settings):
    return lf.run(SMALL, strategy, **{"probes": False} | settings)


TAKEN = []  # In a closure, it would count as the strategy's memory.


def watch_steps(monkeypatch, cls):
    learn = cls.learn
    TAKEN.clear()

    def watched(self, step, fit):
        TAKEN.append(step.index)
        return learn(self, step, fit)

    monkeypatch.setattr(cls, "learn", watched)
    return TAKEN


def untimed(result):
    steps = [step | {"train_seconds": 0} for step in result.record["steps"]]
    return result.record | {"train_seconds": 0, "steps": steps}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run(out=tmp_path_factory.mktemp("whole"))


@pytest.fixture
def finished(whole, tmp_path):
    return shutil.copytree(whole.folder, tmp_path / "run")


@pytest.mark.parametrize("index", range(4))
def test_a_resumed_run_takes_only_the_steps_left_and_ends_the_same(
    whole, tmp_path, monkeypatch, index
):
    with crashing(Growing, index):
        run(out=tmp_path)
    assert not (tmp_path / "result.json").exists()
    taken = watch_steps(monkeypatch, Growing)
    resumed = run(out=tmp_path)
    assert taken == list(range(index, 4))
    assert resumed.predictions.equals(whole.predictions)
    assert untimed(resumed) == untimed(whole)


def test_faruli_survives_an_interruption_at_every_step(tmp_path):
    for index in (1, 2, 3):
        with crashing(FaRULi, index):
            run(QUICK_FARULI, out=tmp_path)
    resumed, whole = run(QUICK_FARULI, out=tmp_path), run(QUICK_FARULI)
    assert resumed.predictions.equals(whole.predictions)
    assert untimed(resumed) == untimed(whole)


def test_result_json_is_written_last_and_needs_no_training_again(whole, tmp_path, monkeypatch):
    def fail(*_):
        raise Crash

    with monkeypatch.context() as patch:
        patch.setattr(folder_module, "table_bytes", fail)
        with pytest.raises(Crash):
            run(out=tmp_path)
    assert not (tmp_path / "result.json").exists()
    taken = watch_steps(monkeypatch, Growing)
    assert run(out=tmp_path).predictions.equals(whole.predictions)
    assert taken == []


def test_a_finished_run_is_not_repeated(whole, finished, monkeypatch):
    before, taken = contents(finished), watch_steps(monkeypatch, Growing)
    assert run(out=finished, progress=True).record == whole.record
    assert taken == []
    assert contents(finished) == before


@pytest.mark.parametrize("is_finished", [True, False])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed"),
        ({"labelled": "all"}, "labelled"),
        ({"strategy.learning_rate": 0.1}, "strategy.learning_rate"),
        ({"strategy": "constant"}, "strategy.name"),
        ({"benchmark.data_seed": 1}, "data_fingerprint"),
    ],
)
def test_another_run_is_never_overwritten(finished, is_finished, change, named):
    if not is_finished:
        (finished / "result.json").unlink()
    before = contents(finished)
    with pytest.raises(lf.RecordError, match=f"holds a different run.*{named}"):
        run(out=finished, **change)
    assert contents(finished) == before


def test_a_data_file_may_move_but_not_change(frame, tmp_path):
    def on(folder):
        folder.mkdir()
        frame.to_csv(folder / "rows.csv", index=False)
        return lf.run(data=folder / "rows.csv", **ROLES, strategy="constant", out=tmp_path / "run")

    assert on(tmp_path / "first").record == on(tmp_path / "moved").record
    frame.loc[0, "skill"] += 1
    with pytest.raises(lf.RecordError, match="differs in data_fingerprint"):
        on(tmp_path / "edited")


@pytest.mark.parametrize("name", ["groups.csv", "predictions.parquet", "result.json"])
def test_a_users_own_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(lf.RecordError, match=name):
        run(out=tmp_path)
    assert contents(tmp_path) == {name: b"{}"}


def test_a_folder_has_one_writer(tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(lf.RecordError, match="Another process"):
        run(out=tmp_path)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize(
    "damage",
    [lambda raw: b"", lambda raw: raw[:-100], lambda raw: raw.replace(b"Growing", b"Groving")],
    ids=["empty", "cut short", "one byte changed"],
)
def test_a_damaged_checkpoint_is_reported_and_kept(finished, damage):
    (finished / "result.json").unlink()
    path = finished / "checkpoint.pt"
    path.write_bytes(damage(path.read_bytes()))
    before = contents(finished)
    with pytest.raises(lf.RecordError, match=r"checkpoint\.pt is damaged"):
        run(out=finished)
    assert contents(finished) == before


def follow_the_advice(error, folder):
    for name in re.search(r"delete (.*) from", str(error))[1].split(", "):
        (folder / name).unlink()


@pytest.mark.parametrize("gone", ["", "result.json", "result.json predictions.parquet groups.csv"])
def test_the_advice_for_a_damaged_checkpoint_gives_a_model_again(whole, finished, gone):
    for name in gone.split():
        (finished / name).unlink()
    (finished / "checkpoint.pt").write_bytes(b"damaged")
    with pytest.raises(lf.RecordError) as refused:
        lf.load(finished)
    follow_the_advice(refused.value, finished)
    assert run(out=finished).predictions.equals(whole.predictions)
    assert lf.load(finished, strategy=Growing).tasks == whole.record["tasks"]


def test_so_does_that_for_one_that_is_gone(finished):
    (finished / "checkpoint.pt").unlink()
    with pytest.raises(lf.RecordError, match="no saved model") as refused:
        lf.load(finished)
    follow_the_advice(refused.value, finished)
    assert lf.load(run(out=finished).folder, strategy=Growing).tasks


@pytest.fixture
def journal(tmp_path, monkeypatch):
    """Of a run that is long from its second step on, and was stopped in its third."""
    monkeypatch.setattr(step_journal, "INLINE_BYTES", 2000)
    with crashing(Growing, 2):
        run(out=tmp_path)
    return tmp_path / "checkpoint.steps"


@pytest.mark.parametrize("torn", [b"", b'{"tasks":["t3"],"train_sec'])
def test_a_long_run_resumes_from_its_journal_and_ends_without_one(
    whole, journal, monkeypatch, torn
):
    two_steps = journal.read_bytes()
    journal.write_bytes(two_steps + torn)
    with crashing(Growing, 3):
        run(out=journal.parent)
    assert journal.read_bytes().startswith(two_steps)
    taken = watch_steps(monkeypatch, Growing)
    assert untimed(run(out=journal.parent)) == untimed(whole)
    assert (taken, contents(journal.parent).keys()) == ([3], contents(whole.folder).keys())


@pytest.mark.parametrize("damage", [lambda raw: raw[:-9], lambda raw: raw.replace(b"0.", b"1.", 1)])
def test_a_damaged_journal_is_named_and_its_advice_works(whole, journal, damage):
    journal.write_bytes(damage(journal.read_bytes()))
    with pytest.raises(lf.RecordError, match=r"checkpoint\.steps, which is part") as refused:
        run(out=journal.parent)
    follow_the_advice(refused.value, journal.parent)
    assert untimed(run(out=journal.parent)) == untimed(whole)


def test_a_long_run_writes_each_step_a_few_times_and_not_after_every_other(tmp_path, monkeypatch):
    written, synced = [], safe_writes._synced

    @contextmanager
    def counted(path, mode):
        with synced(path, mode) as file:
            start = file.tell()
            yield file
            written.append(file.tell() - start)

    monkeypatch.setattr(safe_writes, "_synced", counted)
    monkeypatch.setattr(step_journal, "INLINE_BYTES", 0)
    lf.run(SMALL | {"tasks": 60, "rows": 40}, "constant", probes=False, out=tmp_path)
    # Writing every step again after each would take 30 times the last checkpoint.
    assert sum(written) < 6 * (tmp_path / "checkpoint.pt").stat().st_size
