"""Learning images from their pixels."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torchvision.models import shufflenet_v2_x0_5

import lifelong_fair as lf
from lifelong_fair.strategy.packing import pack, unpack
from lifelong_fair.strategy.pixels import Pixels
from support import Linear, built_in, crashing, quick, slow_but, stripes

STREAM = stripes()


def run(strategy, stream=STREAM, **settings):
    return lf.run(stream, strategy, **{"probes": False} | settings)


@given(st.integers(0, 2**32 - 1), st.integers(0, 2), st.integers(1, 9))
def test_rows_of_bytes_behave_as_rows_of_floats(seed, others, size):
    random = torch.Generator().manual_seed(seed)
    image = torch.randint(256, (size, 12), dtype=torch.uint8, generator=random)
    rest, zeros = torch.randn(size, others, generator=random), torch.zeros(size, dtype=torch.long)
    plain = lf.Rows(torch.cat([image / 255, rest], 1), zeros.float(), zeros, zeros)
    packed = replace(plain, x=Pixels(image, rest))
    order = torch.randperm(size, generator=random)
    for change in (
        lambda rows: rows[order][1:],
        lambda rows: rows[order > 3].labelled().without_labels().clone().to("cpu"),
        lambda rows: lf.Rows.concat([lf.Rows.empty(12 + others), rows, rows]),
        lambda rows: rows.with_features(rows.map(lambda x: x[:, :2])),
        lambda rows: unpack(pack(copy.deepcopy(rows))),
    ):
        changed = change(packed)
        assert isinstance(changed.held, Pixels)
        assert changed.x.equal(change(plain).x)
    assert lf.Rows.concat([packed, plain]).x.equal(plain.x.repeat(2, 1))
    packed.x[0, 0] = 7
    assert packed[:1].x[0, 0] == 7


@pytest.mark.slow
@pytest.mark.parametrize(
    "strategy", ["source_only", quick("faruli") | {"first_batches": 60, "width": 32}, Linear]
)
def test_stripes_are_learned_even_by_a_plug_in_for_tables(strategy):
    assert run(strategy).metrics["balanced_accuracy"] > 0.9


@pytest.mark.slow
def test_columns_beside_the_image_reach_the_model():
    frame = stripes(2000)["data"].assign(
        hint=lambda rows: np.arange(len(rows)) % 5, label=lambda r: r.hint > 2
    )
    stream = STREAM | {"data": frame, "vouch": "hint"}
    assert run({"name": "source_only", "batch_size": 32}, stream).metrics["balanced_accuracy"] > 0.9
    schema, rows = (found := lf.load_stream(stream)).schema, found.scenario.test_stream[0].rows
    assert (schema.image_shape, schema.features[-1]) == ((3, 16, 16), "hint")
    image = frame["image"][found.test_origin["row"].iloc[0]]
    assert (
        (rows.x[0, :-1].view(3, 16, 16).permute(1, 2, 0) * 255)
        .round()
        .equal(torch.tensor(image).float())
    )


@pytest.mark.slow
def test_a_run_resumes_with_its_kept_images_and_predicts_the_same(tmp_path):
    stream, strategy = stripes(classes=3), quick("faruli")
    with crashing(built_in("faruli"), 1):
        run(strategy, stream, out=tmp_path)
    resumed = run(strategy, stream, out=tmp_path).predictions
    assert resumed.equals(run(strategy, stream).predictions)
    model = lf.load(tmp_path)
    assert isinstance(model.strategy.retained.rows.held, Pixels)
    scores = model.predict(stream["data"].iloc[resumed["row"]]).filter(like="score")
    assert (scores.to_numpy() == resumed.filter(like="score").to_numpy()).all()


@pytest.mark.slow
@pytest.mark.parametrize("given_as", slow_but(["module", "function", "name"], "module"))
def test_a_backbone_is_fine_tuned_and_saved(given_as, tmp_path, request):
    if given_as == "name":
        request.getfixturevalue("pretrained")
    encoder = {
        "module": partial(shufflenet_v2_x0_5, num_classes=8),
        "function": lambda: "torchvision.models:shufflenet_v2_x0_5",
        "name": lambda: "timm/resnet18.a1_in1k",
    }[given_as]()
    strategy = quick("source_only") | {"encoder": encoder, "epochs": 1}
    result = run(strategy, out=tmp_path)
    before, _ = lf.build_encoder(encoder, lf.load_stream(STREAM).schema)
    moved = (next(before.parameters()) - next(result.strategy.encoder.parameters())).abs().max()
    assert moved > 0
    assert given_as == "function" or moved < 0.01
    again = {"strategy": type(result.strategy)(encoder, epochs=1, small_task_rows=0)}
    model = lf.load(
        tmp_path, **{"module": again, "function": {"trust_code": True}}.get(given_as, {})
    )
    scores = model.predict(STREAM["data"].iloc[result.predictions["row"]])["score"]
    assert scores.tolist() == result.predictions["score"].tolist()


def test_an_encoder_for_the_other_kind_of_data_is_refused():
    with pytest.raises(lf.StrategyError, match=r"maps \(rows, 3, 16, 16\)"):
        run({"name": "source_only", "encoder": nn.Linear(5, 5)})
    with pytest.raises(lf.StrategyError, match="takes images, and is given none"):
        run({"name": "source_only", "encoder": "timm/resnet18.a1_in1k"}, "synthetic")
