"""Means by group, over the whole of a batch."""

from torch import Tensor
from torch.nn.functional import one_hot

from lifelong_fair import sum_over_devices


def mean_over_groups(values: Tensor, group: Tensor, n_groups: int) -> Tensor:
    """Each present group's mean of `values`, averaged; 0 unless two or more are present."""
    membership = one_hot(group, n_groups).to(values.dtype)
    totals, counts = sum_over_devices(values @ membership), sum_over_devices(membership.sum(0))
    present = (counts > 0).sum()
    return (totals / counts.clamp(min=1)).sum() / present * (present > 1)
