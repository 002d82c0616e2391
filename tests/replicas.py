"""Strategies that the DDP tests start in processes of their own."""

import sys
from pathlib import Path

import torch

import lifelong_fair as lf
from lifelong_fair.contract.state import capture_state
from lifelong_fair.strategies.faruli import FaRULi
from support import SMALL, Linear, quick


class Reporting(FaRULi):
    """Writes its whole state to a file per process."""

    def loss(self, batch):
        self.rows_per_batch = len(batch[0])
        return super().loss(batch)

    def learn(self, step, fit):
        report = super().learn(step, fit)
        torch.set_printoptions(profile="full", precision=10)
        text = f"rows per batch: {self.rows_per_batch}\n{capture_state(self)}"
        Path(f"rank{torch.distributed.get_rank()}.txt").write_text(text)
        return report


class NanOnRankOne(Linear):
    def loss(self, batch):
        return self(batch.x).mean() + (torch.nan if self.global_rank else 0)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        lf.run(SMALL, quick(name), labelled="all", devices=2, probes=False, out=name)
