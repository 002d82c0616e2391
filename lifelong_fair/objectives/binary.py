"""The objective for a label with two values: two classes, with one score for both."""

from typing import Any

from lifelong_fair.objectives.base import Objective, Scores
from lifelong_fair.objectives.classes import Classes


class Binary(Classes):
    target, words, score_shape = "binary", "a binary label", ()
    score_columns = Objective.score_columns

    def decide(self, scores: Scores) -> Scores:
        return (scores > 0).long()

    def _rankings(self, scores: Scores) -> Any:
        return scores.unsqueeze(1)
