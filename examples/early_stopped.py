"""A strategy written the Lightning way: logging, a metric, a scheduler and early stopping.

Run it with --strategy examples/early_stopped.py:EarlyStopped --wandb PROJECT.
"""

import torch
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torchmetrics.classification import BinaryAUROC

import lifelong_fair as lf


class EarlyStopped(lf.Strategy):
    """Trains on each labelled task until the loss on rows that it holds out stops falling."""

    needs = lf.Needs(min_task_rows=2)
    search_space = {"learning_rate": (0.001, 0.003, 0.01, 0.03)}

    def __init__(self, learning_rate: float = 0.003, max_epochs: int = 100) -> None:
        super().__init__()
        self.save_hyperparameters()

    def build(self, schema: lf.Schema) -> None:
        self.network = nn.Sequential(lf.mlp(schema.n_features), nn.Linear(64, 1))
        self.auc = BinaryAUROC()

    def forward(self, x: Tensor) -> Tensor:
        return torch.squeeze(self.network(x), 1)

    def learn(self, step: lf.Step, fit: lf.Fit) -> None:
        training, held_out = step.rows.labelled().hold_out(0.2)
        fit(
            self,
            lf.Batches.shuffled(training, batch_size=128),
            validation=held_out,
            callbacks=[EarlyStopping("val/loss", patience=5), LearningRateMonitor("epoch")],
            max_epochs=self.hparams["max_epochs"],
            gradient_clip_val=1.0,
        )

    def training_step(self, batch: lf.Rows, batch_index: int) -> Tensor:
        loss = lf.class_balanced_loss(self(batch.x), batch.y)
        self.log("train/loss", loss)
        return loss

    def validation_step(self, batch: lf.Rows, batch_index: int) -> None:
        scores = self(batch.x)
        self.auc.update(scores.sigmoid(), batch.y.long())
        self.log("val/loss", lf.class_balanced_loss(scores, batch.y))
        self.log("val/auc", self.auc)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = torch.optim.Adam(self.parameters(), lr=self.hparams["learning_rate"])
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.7)]
