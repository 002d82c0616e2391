"""The plain baseline for labelled streams."""

from lifelong_fair import Needs

from .common.classifier import ANY_LABEL, LABEL_SCALE, Supervised


class Finetune(Supervised):
    """Trains on each labelled task in turn, with nothing against forgetting or unfairness."""

    version = 1
    needs = Needs(later_labels="required", targets=ANY_LABEL, weights=LABEL_SCALE)
