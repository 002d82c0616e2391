"""One model, batch size and number of epochs, in our loop, a bare one and Avalanche's."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

import lifelong_fair as lf
from lifelong_fair.strategies.avalanche_adapter import AvalancheAdapter

from .figures import Figure, fastest

STREAM = {"name": "synthetic", "rows": 20_000, "tasks": 1, "features": 50}
# The default encoder, and the network of FaRULi's authors.
MODELS = {"1 x 64": lf.mlp, "5 x 128": partial(lf.mlp, width=128, depth=5)}
EPOCHS = {64: 4, 512: 16}


class Plain(lf.Strategy):
    """The least that a plug-in writes."""

    def __init__(self, encoder: lf.Encoder, batch_size: int, epochs: int) -> None:
        super().__init__()
        self.encoder: Any = encoder
        self.batch_size, self.epochs = batch_size, epochs

    def build(self, schema: lf.Schema) -> None:
        self.model = _model(self.encoder, schema.n_features)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.model(x)
        return logits.diff()

    def loss(self, batch: lf.Rows) -> Tensor:
        return cross_entropy(self.model(batch.x), batch.y.long())


def _model(encoder: Callable[[int], nn.Module], n_features: int) -> nn.Module:
    layers, width = lf.build_encoder(encoder, n_features)
    return nn.Sequential(layers, nn.Linear(width, 2))


def _bare(rows: lf.Rows, fused: bool, encoder: Any, batch_size: int, epochs: int) -> float:
    model, x, y = _model(encoder, rows.x.shape[1]), rows.x, rows.y.long()
    start = time.perf_counter()
    optimizer = torch.optim.Adam(model.parameters(), fused=fused)
    for _ in range(epochs):
        for index in torch.randperm(len(x)).split(batch_size):
            optimizer.zero_grad()
            cross_entropy(model(x[index]), y[index]).backward()
            optimizer.step()
    return time.perf_counter() - start


def _run(strategy: lf.Strategy) -> float:
    return float(lf.run(STREAM, strategy, labelled="all", probes=False).record["train_seconds"])


def measure() -> Iterator[Figure]:
    rows = lf.load_stream(STREAM).train_rows(0)
    for name, encoder in MODELS.items():
        for batch_size, epochs in EPOCHS.items():
            same: dict[str, Any] = {"encoder": encoder, "batch_size": batch_size, "epochs": epochs}
            arguments = {"criterion": cross_entropy}
            naive = AvalancheAdapter("avalanche.training:Naive", arguments, **same)
            ours, bare, fused, avalanche = fastest(
                partial(_run, Plain(**same)),
                partial(_bare, rows, False, **same),
                partial(_bare, rows, True, **same),
                partial(_run, naive),
            )
            case = f"{name}, batch {batch_size}:"
            yield Figure(f"{case} our seconds", ours)
            yield Figure(f"{case} Avalanche's time over ours", avalanche / ours, at_least=3)
            yield Figure(f"{case} ours over a bare loop's", ours / bare, at_most=1.25)
            yield Figure(f"{case} the same, with fused Adam in both", ours / fused, at_most=1.25)
