"""FaRULi in other orders, to test what its own is worth."""

import math

import torch

from lifelong_fair import Fit, Lookahead, NextTask

from .faruli import FaRULi, UnFaIRL


class FarthestFirst(FaRULi):
    """FaRULi that learns the farthest task next, as its authors' script does."""

    version = 2

    def choose_next(self, lookahead: Lookahead, fit: Fit) -> NextTask:
        nearest = super().choose_next(lookahead, fit)
        values = nearest.divergences
        known = {task: v for task, v in values.items() if v is not None and not math.isnan(v)}
        return NextTask(max(known, key=known.__getitem__, default=nearest.task), values)


class RandomOrder(UnFaIRL):
    """FaRULi that learns the pending tasks in an order drawn from the seed."""

    version = 2

    def choose_next(self, lookahead: Lookahead, fit: Fit) -> NextTask:
        return NextTask(list(lookahead.pending)[int(torch.randint(len(lookahead.pending), ()))])
