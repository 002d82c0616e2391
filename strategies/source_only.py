"""The floor for accuracy without fairness."""

from lifelong_fair import Needs

from .common.classifier import ANY_LABEL, LABEL_SCALE, Supervised


class SourceOnly(Supervised):
    """Learns the first task with no regard for fairness, and ignores the rest."""

    version = 1
    needs = Needs(later_labels="unused", targets=ANY_LABEL, weights=LABEL_SCALE)
