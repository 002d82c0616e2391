"""The floor for accuracy without fairness."""

from lifelong_fair import Needs

from .common.supervised import LABEL_SCALE, Supervised


class SourceOnly(Supervised):
    """Learns the first task with no regard for fairness, and ignores the rest."""

    version = 1
    needs = Needs(later_labels="unused", targets=("binary", "numeric"), weights=LABEL_SCALE)
