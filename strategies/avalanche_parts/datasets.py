"""Avalanche's datasets as whole tensors: to cut batches quickly, and to keep only a buffer's rows.

A dataset is a tree of subsets and joins, which Avalanche gives no public way to walk. One that has
a transform, or rows of another kind, is left to Avalanche's own code.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from avalanche.benchmarks.utils import AvalancheDataset, DataAttribute
from avalanche.benchmarks.utils.classification_dataset import _TensorClassificationDataset
from avalanche.benchmarks.utils.data_loader import ReplayDataLoader, TaskBalancedDataLoader
from avalanche.benchmarks.utils.flat_data import FlatData
from avalanche.benchmarks.utils.transform_groups import TransformGroups
from torch import Tensor
from torch.utils.data import DataLoader, default_collate

from lifelong_fair import Rows, as_experience

Reader = Callable[[Any], list[Tensor]]
"""From positions to a batch."""


def bare_rows(x: Any, y: Tensor) -> Rows:
    """With no group and no task, which are a dataset's attributes."""
    blank = torch.zeros((), dtype=torch.long).expand(len(y))
    return Rows(x, y.float(), blank, blank)


def held_like(x: Any, other: Any) -> Any:
    """`x` with its pixels as bytes, if `other` has them so and nothing is lost."""
    if isinstance(other, Tensor) or not isinstance(x, Tensor):
        return x
    floats, rest = x.tensor_split([other.image.shape[1]], dim=1)
    image = (floats * 255).round().byte()
    return replace(other, image=image, others=rest.clone()) if floats.equal(image / 255) else x


def floats_of(rows: Rows) -> Tensor:
    return rows.map(lambda x: x)


def _rows_of(data: Any) -> Rows | None:
    if isinstance(data, _TensorClassificationDataset):
        return bare_rows(*data.tensors) if len(data.tensors) == 2 else None
    if not isinstance(data, FlatData):
        return rows if isinstance(rows := getattr(data, "rows", None), Rows) else None
    for groups in (one for one in vars(data).values() if isinstance(one, TransformGroups)):
        if any(groups[name] is not None for name in ("train", "eval", groups.current_group)):
            return None
    whole = _joined([_rows_of(part) for part in data._datasets])
    if whole is None or data._indices is None:
        return whole
    return whole.take(torch.tensor([int(at) for at in data._indices], dtype=torch.long))


def _joined(found: Sequence[Rows | None]) -> Rows | None:
    parts = [part for part in found if part is not None]
    if not parts or len(parts) < len(found):
        return None
    like = next((part for part in parts if not isinstance(part.held, Tensor)), parts[0]).held
    return Rows.concat([bare_rows(held_like(part.held, like), part.y) for part in parts])


def _reader(datasets: Sequence[Any]) -> Reader | None:
    """Of the datasets one after another."""
    rows = _joined([_rows_of(data._flat_data) for data in datasets])
    if rows is None or any(data.collate_fn is not default_collate for data in datasets):
        return None
    attributes = (
        [one for one in data._data_attributes.values() if one.use_in_getitem] for data in datasets
    )
    columns = [
        default_collate([value for part in parts for value in part])
        for parts in zip(*attributes, strict=True)
    ]

    def read(positions: Any) -> list[Tensor]:
        batch = rows.take(at := torch.as_tensor(positions))
        return [floats_of(batch), batch.y.long(), *(column[at] for column in columns)]

    return read


def read_whole_batches(loader: Any) -> None:
    """It then gives the same batches in the same order, with no call for each row."""
    if type(loader) not in (ReplayDataLoader, TaskBalancedDataLoader):
        return
    if loader.loader_kwargs["collate_fn"] is default_collate and (read := _reader(loader.datasets)):
        positions: Any = range(sum(map(len, loader.datasets)))
        loader._make_pytorch_loader = lambda _, sampler: DataLoader(
            positions, batch_sampler=sampler, collate_fn=read
        )


def endless_batches(data: Any, size: int) -> Iterator[list[Tensor]]:
    """Pass after shuffled pass. Rows are repeated within a batch only if there are too few."""
    read = _reader([data]) or (lambda at: default_collate([data[i] for i in at.tolist()]))
    order = torch.empty(0, dtype=torch.long)
    while True:
        while len(order) < size:
            order = torch.cat([order, torch.randperm(len(data))])
        yield read(order[:size])
        order = order[size:]


def cut_loose(data: Any) -> None:
    """A subset keeps its whole source. This gives it a copy of its own rows instead."""
    if (rows := _rows_of(data._flat_data)) is None and len(data):
        return
    attributes = [
        DataAttribute(list(one), name, one.use_in_getitem)
        for name, one in data._data_attributes.items()
    ]
    pairs = [as_experience(rows, 0).pairs] if rows else []
    own = AvalancheDataset(pairs, data_attributes=attributes)
    vars(data).update(vars(own), collate_fn=data.collate_fn)
