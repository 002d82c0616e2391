"""Learns in closed form from sums over a fixed random layer, and so has nothing to forget.

It is linear discriminant analysis, as in RanDumb, with a weight for each cell: one group of one
class. Sums do not depend on the order of the tasks, and every process of a DDP run makes the same.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, conv2d, linear, max_pool2d

from lifelong_fair import Fit, Needs, Rows, Schema, Step, Strategy

from .common.decisions import ANY_CLASSES
from .memory_replay import UNSEEN

# A cell is weighted as if it had this many more rows, so that a handful cannot carry a class.
PRIOR_ROWS = 30
# An image is resized to SIDE. A filter then has 10 x 10 places, and 3 x 3 pools of them.
SIDE, FILTER, POOL, STRIDE, POOLS = 14, 5, 4, 3, 9
CHUNK_ROWS = 2048
# What float32 sums may be out by, relative to their size. The ridge must outweigh it.
ROUNDING = 1e-5


class BalancedMoments(Strategy):
    """Adds each class and group's moments to one linear system, and keeps no rows.

    Parameters
    ----------
    balance
        A row's weight in its class is its cell's size to the power of minus this. At 0 rows weigh
        the same, at 1 groups do, and above that a smaller group weighs more.
    units
        The width of the random layer. Units are dropped until it fits --memory.
    ridge
        How far the solution is shrunk. Noisy labels want more.
    """

    version = 1
    needs = Needs(later_labels="required", targets=ANY_CLASSES, weights=("readout", "bias"))
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {"balance": (0.0, 0.5, 1.0, 1.5)}

    def __init__(
        self, balance: NonNegativeFloat = 1.0, units: PositiveInt = 2000, ridge: PositiveFloat = 0.1
    ) -> None:
        super().__init__()
        self.balance, self.units, self.ridge = balance, units, ridge

    def build(self, schema: Schema) -> None:
        self.image_shape, self.is_binary = schema.image_shape, schema.n_scores == 1
        self.seed = int(torch.randint(2**62, ()))
        cells = schema.n_classes, schema.n_groups
        self.readout, self.bias = torch.zeros(cells[0], self.units), torch.zeros(cells[0])
        # The weighted sums of h h' (its lower triangle), of h, of 1 and of the weight.
        self.products = torch.zeros(self.units * (self.units + 1) // 2)
        self.sums = torch.zeros(*cells, self.units)
        self.mass, self.squared_mass = torch.zeros(cells), 0.0
        self.counts: dict[int, Tensor] = {}

    def _drawn(self, *shape: int) -> Tensor:
        """Made again at each use. A bit generator's raw stream is the same in every release."""
        size = math.prod(shape)
        raw = np.random.PCG64(self.seed).random_raw(size // 8 + 1).astype("<u8").view(np.int8)
        return (torch.from_numpy(raw[:size]).view(shape) + 0.5) / 128

    def features(self, x: Tensor) -> Tensor:
        """Each unit is the same whatever the width. Columns after an image are the first units."""
        width = self.readout.shape[1]
        if not self.image_shape:
            layer = self._drawn(width, x.shape[1] + 1).to(x)
            return linear(x, layer[:, 1:] / math.sqrt(x.shape[1]), layer[:, 0]).relu_()
        image, others = x.tensor_split([math.prod(self.image_shape)], dim=1)
        image = adaptive_avg_pool2d(image.unflatten(1, self.image_shape), SIDE) - 0.5
        filters = self._drawn(math.ceil(width / POOLS), image.shape[1], FILTER, FILTER).to(x)
        found = conv2d(image.contiguous(memory_format=torch.channels_last), filters / FILTER)
        pooled = max_pool2d(found, POOL, STRIDE).relu_().flatten(1)
        return torch.cat([others, pooled], dim=1)[:, :width]

    def forward(self, x: Tensor) -> Tensor:
        scores = linear(self.features(x), self.readout, self.bias)
        return scores[:, 1] - scores[:, 0] if self.is_binary else scores

    def row_weights(self, counts: Tensor) -> Tensor:
        """By class and group, up to a factor. Classes weigh the same."""
        sizes = counts.double() + PRIOR_ROWS
        return ((1 - self.balance) * sizes.log()).softmax(1) / sizes

    def learn(self, step: Step, fit: Fit) -> None:
        # Blanks are not estimated, since an estimate could never be taken out of the sums.
        rows = step.rows.labelled()
        if not len(rows):
            return
        cell = rows.y.long() * self.mass.shape[1] + rows.group
        counts = cell.bincount(minlength=self.mass.numel()).view(self.mass.shape)
        weights = self.row_weights(counts)
        weights *= len(rows) / (weights * counts).sum()
        # In a task that comes again, a cell counts only for as many rows as it has gained.
        earlier = self.counts.get(step.task, 0 * counts)
        weights *= (counts - earlier).clamp(min=0) / counts.clamp(min=1)
        self.counts[step.task] = counts.maximum(earlier)
        self._add(rows, cell, weights.float().take(cell))
        self._solve()

    def _add(self, rows: Rows, cell: Tensor, weights: Tensor) -> None:
        width = self.readout.shape[1]
        products = np.zeros((width, width))
        for chunk in torch.arange(len(rows)).split(CHUNK_ROWS):
            root = weights[chunk].sqrt().unsqueeze(1)
            h = rows[chunk].map(self.features) * root
            # NumPy sees that this product is symmetric, and does half the work.
            products += h.numpy().T @ h.numpy()
            self.sums.view(-1, width).index_add_(0, cell[chunk], h * root)
        self.products += torch.from_numpy(products[np.tri(width, dtype=bool)])
        self.mass.view(-1).index_add_(0, cell, weights)
        self.squared_mass += float(weights.square().sum())

    def _solve(self) -> None:
        width, total = self.readout.shape[1], float(self.mass.sum())
        lower = np.zeros((width, width))
        lower[np.tri(width, dtype=bool)] = self.products.numpy()
        spread = torch.from_numpy(lower + np.tril(lower, -1).T).div_(total)
        rounding = ROUNDING * float(spread.diagonal().mean()) or 1.0
        # A cell that recurs has one mean, and one share of its class, over all its tasks.
        counts = torch.stack(list(self.counts.values())).sum(0)
        seen = counts.sum(1) > 0
        shares = (self.row_weights(counts) * counts)[seen].unsqueeze(2)
        shares /= shares.sum(1, keepdim=True)
        mass = self.mass[seen].double().unsqueeze(2)
        means = self.sums[seen] / mass.clamp(min=1e-30)
        centres = (shares * means).sum(1)
        # From products about 0, to those about each cell's mean, to those about its class's.
        taken = (means * mass.sqrt()).flatten(0, 1)
        apart = means - centres.unsqueeze(1)
        added = (apart * (shares * mass.sum(1, keepdim=True)).sqrt()).flatten(0, 1)
        spread.addmm_(taken.T, taken, alpha=-1 / total).addmm_(added.T, added, alpha=1 / total)
        effective_rows = total**2 / self.squared_mass
        spread.diagonal().add_(max(rounding, self.ridge * float(spread.trace()) / effective_rows))
        middle = centres.mean(0)
        readout = torch.linalg.solve(spread, (centres - middle).T).T
        bias = -(readout * (centres + middle)).sum(1) / 2
        # The scores of the classes so far add up to 0, so one of them beats any that is unseen.
        self.bias = torch.full_like(self.bias, UNSEEN)
        self.readout[seen], self.bias[seen] = readout.float(), (bias - bias.mean()).float()

    def make_room(self, excess: int) -> None:
        width = self.readout.shape[1]
        while excess > 0 and width > 1:
            excess -= 4 * (width + self.mass.numel() + len(self.bias))
            width -= 1
        self.products = self.products[: width * (width + 1) // 2].clone()
        self.sums, self.readout = self.sums[..., :width].clone(), self.readout[:, :width].clone()
        self._solve()
