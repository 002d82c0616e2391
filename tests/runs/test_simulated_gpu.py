"""Device faults, found without a GPU. `tests/test_gpu.py` is for a real one."""

import pytest
import torch
from simulated_gpu import on_simulated_gpu, traffic

import lifelong_fair as lf
from lifelong_fair.readers.media.device import embedding_on
from lifelong_fair.readers.media.frozen_models import ImageModel
from lifelong_fair.readers.media.hub import ModelFiles
from lifelong_fair.strategy import learner
from support import (
    ROLES,
    ROOT,
    SMALL,
    Linear,
    applicants,
    crashing,
    quick,
    slow_but,
    stripes,
)

STREAM = SMALL | {"tasks": 3}
SETTINGS = {"labelled": "all", "probes": False, "lookahead": 2}


def run(strategy, stream=STREAM, **settings):
    return lf.run(stream, strategy, **{"accelerator": "gpu"} | SETTINGS | settings)


class Holder(Linear):
    """Holds tensors and rows in every kind of place, and uses them in its loss and forward."""

    epochs = 3

    def build(self, schema):
        super().build(schema)
        self.offset, self.count = torch.ones(1), torch.zeros(1)
        self.nested = {"scales": [(torch.ones(schema.n_features), "text")]}

    def learn(self, step, fit):
        self.kept = step.rows[:9]
        super().learn(step, fit)
        assert self.kept.x.is_cpu
        assert self.count.is_cpu

    def forward(self, x):
        return super().forward(x * self.nested["scales"][0][0]) + self.offset

    def loss(self, batch):
        self.count += batch.x.is_cuda
        return super().loss(lf.Rows.concat([batch, self.kept]))


@on_simulated_gpu
def test_the_device_refuses_what_a_real_one_does():
    class Stray(Linear):
        def loss(self, batch):
            return super().loss(batch) + (batch.y * torch.ones(len(batch))).sum()

    with pytest.raises(RuntimeError, match="same device"):
        run(Stray)


@pytest.mark.slow
@on_simulated_gpu
def test_soft_labels_and_self_training_work_there():
    adapting = quick("parity_bridge") | {"max_error": 1, "batches": 60, "epochs": 60, "folds": 2}
    stream = STREAM | {"turn": 70, "tasks": 2, "rows": 500}
    for strategy in (quick("gap_replay"), adapting):
        gpu, cpu = (
            run(strategy, stream, accelerator=one, labelled=1, criterion="equalised_odds")
            for one in ("gpu", "cpu")
        )
        assert (gpu.predictions["prediction"] == cpu.predictions["prediction"]).mean() > 0.98
    assert gpu.record["steps"][1]["report"]["adapted"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["faruli", "fairl", "gap_replay", "laftr", "fair_mtl_deep"])
@on_simulated_gpu
def test_many_classes_are_learned_there_from_pixels(name):
    stream = stripes(classes=3)
    gpu, cpu = (run(quick(name), stream, accelerator=one, labelled=1) for one in ("gpu", "cpu"))
    gaps = gpu.predictions.filter(like="score") - cpu.predictions.filter(like="score")
    assert gaps.abs().max(axis=None) < 1e-2


@on_simulated_gpu
def test_pixels_travel_as_bytes():
    with traffic() as seen:
        run(Linear, stripes())
    assert seen.uploaded_bytes < 2 * 240 * 3 * 16 * 16


@pytest.mark.slow
@on_simulated_gpu
def test_images_are_embedded_there(pretrained):
    model, images = ImageModel(ModelFiles.find(ImageModel.default), 32), stripes(4)["data"]["image"]
    with traffic() as seen, embedding_on("gpu"):
        found, _ = model(list(images))
    assert seen.uploaded_bytes > 40e6  # The weights of ResNet-18.
    on_cpu = ImageModel(model.files, 32)
    assert found == pytest.approx(on_cpu(list(images))[0], abs=1e-4)


@on_simulated_gpu
def test_rows_go_there_once():
    stream, uploads = {"name": "synthetic", "rows": 2000, "tasks": 2}, []
    for epochs in (1, 4):
        with traffic() as seen:
            run(quick("finetune") | {"epochs": epochs}, stream)
        uploads.append(seen.uploaded_bytes)
    rows = lf.load_stream(stream, labelled="all").all_rows("train")
    # Only each epoch's order is sent, at 8 bytes a row.
    assert uploads[1] - uploads[0] == 3 * 8 * len(rows)


@on_simulated_gpu
def test_tensors_and_rows_follow_their_strategy():
    gpu, cpu = run(Holder), run(Holder, accelerator="cpu")
    assert (gpu.strategy.count.item(), cpu.strategy.count.item()) == (9, 0)
    assert (gpu.predictions["score"] - cpu.predictions["score"]).abs().max() < 1e-4


@on_simulated_gpu
def test_a_shared_tensor_stays_shared_and_a_block_keeps_its_module_there():
    class Helper(lf.Learner):
        def __init__(self, layer, count):
            super().__init__()
            self.layer, self.count = layer, count

        def loss(self, batch):
            self.count += 1
            return self.layer(batch.x).mean()

    class Shares(Holder):
        def learn(self, step, fit):
            fit(Helper(self.layer, self.count), lf.Batches.shuffled(step.rows, 28))
            self.kept = step.rows
            with lf.on_device(self) as device:
                fit(self, lf.Batches.shuffled(step.rows, 200))
                assert self(step.rows.x.to(device)).is_cuda

    assert run(Shares).strategy.count.tolist() == [3 * (4 + 1)]


@on_simulated_gpu
def test_the_examples_run_there():
    stopped = {"name": f"{ROOT}/examples/early_stopped.py:EarlyStopped", "max_epochs": 2}
    for strategy in (stopped, {"name": f"{ROOT}/examples/my_method.py:MyMethod", "batches": 3}):
        assert run(strategy, precision="16").record["trained_on"]["precision"] == "16-mixed"


@on_simulated_gpu
def test_a_forward_for_the_cpu_alone_is_scored_there():
    class ByNumpy(Linear):
        def forward(self, x):
            return torch.from_numpy(self.layer(x).numpy()).squeeze(1)

        def loss(self, batch):
            return lf.class_balanced_loss(self.layer(batch.x).squeeze(1), batch.y)

    assert run(ByNumpy).metrics["auc"] == pytest.approx(run(Linear).metrics["auc"])


@on_simulated_gpu
def test_a_strategy_that_never_fits_records_the_cpu():
    record = run("fair_projection", precision="16").record
    assert record["trained_on"] == {"accelerator": "cpu", "precision": "32-true"}
    assert "--accelerator gpu and --precision 16-mixed had no effect" in record["notices"][-1]


@on_simulated_gpu
def test_the_loss_scale_is_found_once_and_survives_a_resume(tmp_path):
    class Scaled(Linear):
        def loss(self, batch):
            return 100 * super().loss(batch)

        def on_train_start(self):
            self.starts = [*vars(self).get("starts", ()), self.trainer.scaler.get_scale()]

    whole = run(Scaled, precision="16")
    assert whole.strategy.starts[0] > whole.strategy.starts[1] >= whole.strategy.starts[2]
    with crashing(Linear, 1):
        run(Scaled, precision="16", out=tmp_path)
    resumed = run(Scaled, precision="16", out=tmp_path)
    assert resumed.strategy.starts == whole.strategy.starts
    assert resumed.predictions.equals(whole.predictions)


@pytest.mark.slow
@on_simulated_gpu
def test_half_precision_holds_a_large_task():
    large = {"name": "synthetic", "rows": 120_000, "tasks": 2}
    strategy = run(quick("gap_replay"), large, precision="16").strategy
    assert strategy.unlabelled.sizes.sum(1).min() > 65_504


@on_simulated_gpu
def test_a_gpu_that_torch_does_not_serve_is_passed_over_or_refused():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "get_device_capability", lambda *_: (7, 0))
        assert run(Linear, accelerator="auto").record["trained_on"]["accelerator"] == "cpu"
        with pytest.raises(lf.ConfigError, match=r"built for sm_80 and newer.*sm_70"):
            run(Linear)


@on_simulated_gpu
def test_a_sum_over_devices_hands_the_backend_a_tensor_of_the_gpu():
    class Sums(Linear):
        def learn(self, step, fit):
            self.total = learner._AllReduce.apply(torch.ones(2))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.distributed, "all_reduce", lambda total: total.mul_(1 + total.is_cuda))
        total = run(Sums).strategy.total
    assert (total.is_cpu, total.tolist()) == (True, [2, 2])


@pytest.mark.parametrize("name", slow_but(["blind_shift", "parity_shift"], "blind_shift"))
@on_simulated_gpu
def test_a_final_model_with_an_approval_rate_trains_there_and_is_audited_here(name, tmp_path):
    rows = applicants().assign(**{"city": "Köln"} if name == "blind_shift" else {})
    options = {"approval_rate": 0.3, "all_rows": True, "out": tmp_path}
    run(quick(name), {"data": rows, **ROLES}, **options)
    assert lf.audit(tmp_path, rows).table["approved"].sum() == pytest.approx(108, abs=15)
