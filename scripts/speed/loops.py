"""One model, batch size and number of epochs, in our loop, a bare one and Avalanche's."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

import lifelong_fair as lf
from lifelong_fair.data.stream import Stream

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
        self.model = _model(self.encoder, schema)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.model(x)
        return logits.diff()

    def loss(self, batch: lf.Rows) -> Tensor:
        return cross_entropy(self.model(batch.x), batch.y.long())


def _model(encoder: lf.Encoder, schema: lf.Schema) -> nn.Module:
    layers, width = lf.build_encoder(encoder, schema)
    return nn.Sequential(layers, nn.Linear(width, 2))


def bare_seconds(
    stream: Stream,
    fused: bool,
    encoder: Any,
    batch_size: int,
    epochs: int,
    accelerator: str = "cpu",
) -> float:
    """Its rows are floats on the device before the clock starts."""
    device = "cuda" if accelerator == "gpu" else "cpu"
    rows, model = stream.train_rows(0).to(device), _model(encoder, stream.schema).to(device)
    x, y = rows.x, rows.y.long()
    start = time.perf_counter()
    optimizer = torch.optim.Adam(model.parameters(), fused=fused)
    for _ in range(epochs):
        for index in torch.randperm(len(x), device=device).split(batch_size):
            optimizer.zero_grad()
            cross_entropy(model(x[index]), y[index]).backward()
            optimizer.step()
    model.cpu()  # Waits for a GPU to finish.
    return time.perf_counter() - start


def avalanche_seconds(stream: Stream, encoder: Any, batch_size: int, epochs: int) -> float:
    """Without the adapter, which would cut the batches for it."""
    experience, model = stream.scenario.train_stream[0], _model(encoder, stream.schema)
    start = time.perf_counter()
    lf.import_avalanche().training.Naive(
        model=model,
        optimizer=torch.optim.Adam(model.parameters()),
        train_mb_size=batch_size,
        train_epochs=epochs,
        evaluator=None,
    ).train(experience, eval_streams=[])
    return time.perf_counter() - start


def our_seconds(strategy: lf.Strategy, stream: Any = STREAM, accelerator: str = "cpu") -> float:
    result = lf.run(stream, strategy, labelled="all", probes=False, accelerator=accelerator)
    return float(result.record["train_seconds"])


def measure() -> Iterator[Figure]:
    stream = lf.load_stream(STREAM)
    for name, encoder in MODELS.items():
        for batch_size, epochs in EPOCHS.items():
            same: dict[str, Any] = {"encoder": encoder, "batch_size": batch_size, "epochs": epochs}
            ours, bare, fused, avalanche = fastest(
                partial(our_seconds, Plain(**same)),
                partial(bare_seconds, stream, False, **same),
                partial(bare_seconds, stream, True, **same),
                partial(avalanche_seconds, stream, **same),
            )
            case = f"{name}, batch {batch_size}:"
            yield Figure(f"{case} our seconds", ours)
            yield Figure(f"{case} Avalanche's time over ours", avalanche / ours, at_least=3)
            yield Figure(f"{case} ours over a bare loop's", ours / bare, at_most=1.25)
            yield Figure(f"{case} the same, with fused Adam in both", ours / fused, at_most=1.25)
