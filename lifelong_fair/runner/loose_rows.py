"""Counts the training rows that a strategy keeps outside `Rows`, knowing them by their values."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lifelong_fair.strategy.base import Strategy
from lifelong_fair.strategy.pixels import Pixels
from lifelong_fair.strategy.rows import Rows, Schema
from lifelong_fair.strategy.size import are_numbers, reachable
from lifelong_fair.strategy.state import rows_in_attributes

_MARKED_COLUMNS = 64
# A kept row may end with its label, its group and its task.
_EXTRA_COLUMNS = 3
# A saved model's earlier rows are not at hand, and a weight may equal a lone feature by chance.
_LEAST_KNOWN_SHARE = 0.05
_HALVES = torch.float16, torch.bfloat16


class KeptRows:
    """A shape alone would not tell a buffer from a copy of a layer's weights."""

    def __init__(self, schema: Schema, tasks: Iterable[Rows]) -> None:
        least = math.prod(schema.image_shape or [schema.n_features])
        self._tasks, self._widths = tasks, range(least, schema.n_features + _EXTRA_COLUMNS + 1)
        self._columns = torch.linspace(0, least - 1, min(least, _MARKED_COLUMNS)).round().long()
        self._known = cache(self._marks_of_training_rows)

    def count(self, strategy: Strategy) -> int:
        """Its own `kept_rows`; and unless that is overridden, those of its buffers."""
        total, by_precision = int(strategy.kept_rows()), defaultdict(list)
        if type(strategy).kept_rows is Strategy.kept_rows:
            for table in self._tables(strategy):
                by_precision[table.dtype if table.dtype in _HALVES else torch.float32].append(table)
        for precision, tables in by_precision.items():
            marks, known = self._marks(tables, precision), self._known(precision)
            is_known = known[known.searchsorted(marks).clip(max=len(known) - 1)] == marks
            owner = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
            found, filled = (np.bincount(owner, one & (marks != 0)) for one in (is_known, True))
            for at in np.flatnonzero(found > _LEAST_KNOWN_SHARE * filled):
                # Rows of zeros are the room that is left in a buffer of a fixed size.
                total += int(tables[at].ne(0).any(1).sum())
        return total

    def _tables(self, strategy: Strategy) -> Iterator[Tensor]:
        """Whatever is as wide as a row, with a line for each."""
        counted = {id(one): one for one in reachable(list(rows_in_attributes(strategy)))}
        for value in (one for one in reachable(strategy) if id(one) not in counted):
            if not _is_table(value):
                continue
            shape = (len(value),) if are_numbers(value) else value.shape
            widths = (math.prod(shape[at:]) for at in reversed(range(len(shape))))
            if all(shape) and (width := next(filter(self._widths.__contains__, widths), None)):
                yield _as_tensor(value).reshape(-1, width)

    def _marks_of_training_rows(self, precision: torch.dtype) -> np.ndarray:
        held = (rows.held for rows in self._tasks)
        tables = [x.image if isinstance(x, Pixels) else x for x in held]
        return np.sort(np.concatenate([self._marks([table], precision) for table in tables]))

    def _marks(self, tables: list[Tensor], precision: torch.dtype) -> np.ndarray:
        """A whole number for each row, from the bits of some of its columns. Zeros give 0."""
        parts = (table.cpu().index_select(1, self._columns) for table in tables)
        values = torch.cat([(p / 255 if p.dtype == torch.uint8 else p).float() for p in parts])
        bits = values.to(precision).float().view(torch.int32).numpy()
        factors = np.random.default_rng(0).integers(2**62, size=len(self._columns)) | 1
        return np.asarray(bits @ factors)


def _is_table(value: Any) -> bool:
    if issubclass(kind := type(value), Tensor):
        if issubclass(kind, nn.Parameter) or nn.parameter.is_lazy(value) or value.is_meta:
            return False
        is_dense = value.layout == torch.strided and not value.is_nested
        return bool(is_dense and (value.is_floating_point() or value.dtype == torch.uint8))
    if kind is np.ndarray:
        return value.dtype in (np.float16, np.float32, np.float64, np.uint8)
    return are_numbers(value)


def _as_tensor(table: Any) -> Tensor:
    if isinstance(table, Tensor):
        return table.detach()
    return torch.from_numpy(np.array(table, float if are_numbers(table) else None, order="C"))
