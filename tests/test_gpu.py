"""`make test-gpu`. It fails where there is no GPU, so that a pass always means something."""

from functools import partial

import pytest
import torch
from replicas import STREAM

import lifelong_fair as lf
from lifelong_fair.readers.media.device import embedding_on
from lifelong_fair.readers.media.frozen_models import ImageModel, TextModel
from lifelong_fair.readers.media.hub import ModelFiles
from support import (
    built_in,
    command,
    crashing,
    flags,
    quick,
    reviews,
    stripes,
)

pytestmark = pytest.mark.gpu
NAMES = [name for name in lf.list_strategies() if built_in(name).needs.ddp]
SETTINGS = {"labelled": "all", "lookahead": 1, "probes": False}


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("name", NAMES)
def test_a_gpu_trains_what_a_cpu_does(tmp_path, name, precision):
    gpu = lf.run(
        STREAM, quick(name), accelerator="gpu", precision=precision, out=tmp_path, **SETTINGS
    )
    cpu = lf.run(STREAM, quick(name), **SETTINGS)
    assert (gpu.predictions["prediction"] == cpu.predictions["prediction"]).mean() > 0.85
    assert all(p.device.type == "cpu" for p in lf.load(tmp_path).strategy.parameters())


@pytest.mark.parametrize("name", ["faruli", "gap_replay"])
def test_a_resumed_run_on_a_gpu_ends_the_same(tmp_path, name):
    run = partial(lf.run, STREAM, quick(name), accelerator="gpu", probes=False)
    with crashing(built_in(name), 2):
        run(out=tmp_path)
    assert run(out=tmp_path).predictions.equals(run().predictions)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_a_gpu_learns_many_classes_from_pixels(precision):
    result = lf.run(stripes(classes=3), "gap_replay", accelerator="gpu", precision=precision)
    assert result.metrics["balanced_accuracy"] > 0.9


def test_a_gpu_embeds_as_a_cpu_does(pretrained):
    for kind, items in (
        (ImageModel, stripes(8)["data"]["image"]),
        (TextModel, reviews()["review"]),
    ):
        gpu, cpu = (kind(ModelFiles.find(kind.default)) for _ in range(2))
        with embedding_on("gpu"):
            assert gpu.device.type == "cuda"
        assert gpu(list(items))[0] == pytest.approx(cpu(list(items))[0], abs=1e-3)


def test_each_worker_of_a_grid_trains_on_a_gpu(tmp_path):
    runs = lf.run_grid(
        benchmarks=STREAM, strategies=quick("faruli"), accelerator="gpu", seeds=2, out=tmp_path
    )
    assert set(runs["status"]) == {"finished"}


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="It needs two GPUs.")
def test_two_gpus_agree(tmp_path):
    words = [*flags("benchmark", STREAM), *flags("strategy", quick("faruli")), "--out", tmp_path]
    done = command("run", *words, "--accelerator", "gpu", "--devices", 2)
    assert done.returncode == 0, done.stderr
    assert "disagree" not in done.stderr
    assert len(lf.load_result(tmp_path).predictions) == len(lf.load_stream(STREAM).test_origin)
