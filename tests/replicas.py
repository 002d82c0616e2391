"""Started once by the DDP tests: every run here trains in the same two processes.

Each process leaves what it ended with in ``rank<N>.pt``, in the working folder.
"""

import logging
import os
import signal
import sys
import time

import torch
from lightning.pytorch.callbacks import EarlyStopping

import lifelong_fair as lf
from lifelong_fair.strategy.state import capture_state
from support import SMALL, Linear, Signalled, quick, stripes

SETTINGS = {"labelled": "all", "probes": False}
STREAM = SMALL | {"tasks": 3}
LONG = SMALL | {"tasks": 41, "rows": 60}
LATE = {"label_delay": 1, "scored": "live", "probes": False}
SHARE = []


class KeepsItsShare(Linear):
    """Keeps the rows of the first task that this process trained on, as a plug-in should not."""

    epochs, batch_size = 1, 25

    def build(self, schema):
        super().build(schema)
        self.share = []

    def loss(self, batch):
        if batch.task[0] == 0:
            self.share += batch.x.tolist()
            SHARE[:] = self.share
        return super().loss(batch)


class Normalises(Linear):
    """Each process gets other running statistics, and rounds as another processor might."""

    def build(self, schema):
        super().build(schema)
        self.norm = torch.nn.BatchNorm1d(schema.n_features)

    def learn(self, step, fit):
        super().learn(step, fit)
        self.scale = [1 + 1e-7 * torch.distributed.get_rank()]

    def forward(self, x):
        return super().forward(self.norm(x))


class NotesLabels(Linear):
    epochs, known = 2, ()

    def learn(self, step, fit):
        self.known = [*self.known, step.rows.has_label.tolist()]
        super().learn(step, fit)


class NanOnRankOne(Linear):
    def loss(self, batch):
        return self(batch.x).mean() + (torch.nan if self.global_rank else 0)


class HoardsOnRankOne(Linear):
    """Where the processes are not compared."""

    needs, epochs, kept = lf.Needs(resumable=False), 1, []

    def learn(self, step, fit):
        super().learn(step, fit)
        self.kept.append(bytes(5000 * torch.distributed.get_rank()))


class KillsRankZero(Linear):
    def loss(self, batch):
        if self.global_rank:
            time.sleep(3600)  # As in a GPU's collective, which does not notice a lost peer.
        os.kill(os.getpid(), signal.SIGKILL)


class Validates(Linear):
    """Lazily built. Its validation figure is the mean of a column, which any share would miss."""

    def build(self, schema):
        self.layer = torch.nn.LazyLinear(1)

    def learn(self, step, fit):
        stopping = EarlyStopping("mean", patience=2)
        batches = lf.Batches.shuffled(step.rows, 20, epochs=9)
        fit(self, batches, validation=step.rows[:33], callbacks=stopping)

    def validation_step(self, batch, batch_idx):
        self.log("mean", batch.x[:, 0].mean())


def train(strategy, **settings):
    return lf.run(STREAM, strategy, devices=2, **SETTINGS, **settings)


def live(**settings):
    """The labels that each process is given depend on what rank 0 approved."""
    options = {"label_delay": 1, "labels_of": "approved", "scored": "live", "probes": False}
    return lf.run(SMALL, NotesLabels, **options, **settings).strategy.known


def refusal(strategy, **settings):
    try:
        train(strategy, **settings)
    except lf.LifelongFairError as error:
        return f"{type(error).__name__}: {error}"
    return None


def stopped_and_resumed(rank, number):
    """Only one process gets the signal."""
    folder, stop = f"signal{number}", None
    Signalled.plan["signal"] = number if torch.distributed.get_rank() == rank else None
    try:
        train(Signalled, out=folder)
    except BaseException as error:
        stop = type(error).__name__
    Signalled.plan["signal"] = None
    return stop, train(Signalled, out=folder).predictions["score"].tolist()


if __name__ == "__main__":
    # A job started in the background inherits an ignored SIGINT, which a run leaves as it is.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    names, said = sys.argv[1:], []
    logging.getLogger("lifelong_fair").addFilter(lambda record: said.append(record.getMessage()))
    ended = {
        "states": {
            name: capture_state(train(quick(name), out=name, curves=True).strategy)
            for name in names
        },
        "from pixels": {
            name: capture_state(lf.run(stripes(classes=3), quick(name), devices=2).strategy)
            for name in ("faruli", "fairl", "gap_replay", "laftr", "fair_mtl_deep")
            if name in names
        },
        "long": {
            name: capture_state(lf.run(LONG, quick(name), devices=2, **LATE).strategy)
            for name in ("faruli", "blind_shift", "gap_replay")
            if "gap_replay" in names
        },
        "live": live(devices=2, out="live"),
        "normalised": capture_state(train(Normalises).strategy),
        "said": [*said],
        "validated": train(Validates, logger="csv", out="validated").record["steps"],
        "kept": refusal(KeepsItsShare),
        "share": SHARE,
        "taken folder": refusal(Linear, out=names[0]),
        "nan": refusal(NanOnRankOne),
        "hoard": refusal(HoardsOnRankOne, memory=1000),
        "whole": train(Signalled).predictions["score"].tolist(),
        "terminated": stopped_and_resumed(0, signal.SIGTERM),
        "interrupted": stopped_and_resumed(1, signal.SIGINT),
        "alone": lf.run(STREAM, quick("gap_replay"), **SETTINGS).predictions["score"].tolist(),
    }
    torch.save(ended, f"rank{torch.distributed.get_rank()}.pt")
    train(KillsRankZero)
