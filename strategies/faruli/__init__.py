"""FaRULi: unsupervised lifelong learning with sustained representation fairness.

The supplement leaves much open. These choices are ours:

- A layer's loss is the class-balanced label loss on the retained set, plus the penalties of both
  adversaries. The supplement names it and does not define it.
- The adversaries are linear and in closed form. Learned heads left a larger gap on validation rows.
- Sampling noise is taken off their penalty, or weak labels would leave the features constant.
- Hedge is updated with 1 - exp(-loss), and no less than 0: Theorem 1 needs losses in [0, 1].
- A fifth of the training weight is spread evenly, or deep layers would get no gradient.
- LayerNorm, a cosine schedule and equal rows per group keep the adversary from swinging between an
  unfair model and a constant one.
- The group adversary plays within each task, on the gap memory, or opposite gaps would cancel.
- On pixels it trains on noised copies, since learning its own labels on clean rows changes nothing.
- It trusts the top share of each group and predicted label. One threshold for all undoes parity.
- Layers are 64 wide and not 128, which is faster and no worse on validation rows.
- The representation blends the layers by their hedge weights. Unused layers are not fair.
- The supplement has no late labels. Here they replace its own labels of their task, outweigh the
  retained set, and remove from it the rows that they turn from right to wrong. Theorem 2 bounds
  the error only while one model can serve both the retained set and the task.

Tasks are ordered by the H-divergence, 2 (1 - 2 err), where err is a domain network's balanced error
on held-out rows. The authors' Q is -sum(l p_l ln p_l), over its hedge weights p and layers l.

The authors' script takes the largest Q, and has the group among the features. It pushes the label
heads away from the group, which helps only if group 1 is the favoured one. Ours uses adversaries,
and scales test rows by the training rows' statistics.
"""

from .hedge import Hedge, regret_bound
from .strategy import FaRULi, UnFaIRL

__all__ = ["FaRULi", "Hedge", "UnFaIRL", "regret_bound"]
