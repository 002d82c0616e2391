"""Started once by the DDP tests: every run here trains in the same two processes.

Each process leaves what it ended with in ``rank<N>.pt``, in the working folder.
"""

import sys

import torch

import lifelong_fair as lf
from lifelong_fair.contract.state import capture_state
from support import SMALL, Linear, quick

SETTINGS = {"labelled": "all", "probes": False}
STREAM = SMALL | {"tasks": 3}


class KeepsItsShare(Linear):
    """Keeps the rows of the first task that this process trained on."""

    epochs, batch_size = 1, 25

    def build(self, schema):
        super().build(schema)
        self.share = []

    def loss(self, batch):
        if batch.task[0] == 0:
            self.share += batch.x.tolist()
        return super().loss(batch)


class NanOnRankOne(Linear):
    def loss(self, batch):
        return self(batch.x).mean() + (torch.nan if self.global_rank else 0)


def train(strategy, **settings):
    return lf.run(STREAM, strategy, devices=2, **SETTINGS, **settings)


def refusal(strategy, **settings):
    try:
        train(strategy, **settings)
    except lf.LifelongFairError as error:
        return f"{type(error).__name__}: {error}"
    return None


if __name__ == "__main__":
    names = sys.argv[1:]
    ended = {
        "states": {name: capture_state(train(quick(name), out=name).strategy) for name in names},
        "share": train(KeepsItsShare).strategy.share,
        "taken folder": refusal(Linear, out=names[0]),
        "nan": refusal(NanOnRankOne),
    }
    torch.save(ended, f"rank{torch.distributed.get_rank()}.pt")
