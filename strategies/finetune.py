"""The plain baseline for labelled streams."""

from lifelong_fair import Needs

from .common import Classifier


class Finetune(Classifier):
    """Trains on each labelled task in turn, with nothing against forgetting or unfairness."""

    needs = Needs(later_labels="required")
