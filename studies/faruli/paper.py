"""What the supplement claims, and the methods that test it."""

from collections.abc import Mapping
from typing import Any

BENCHMARKS = ("law_school", "adult", "bank", "dutch", "census_kdd", "diabetes")
# Not in the paper. Their tasks differ more, so the order has more to change.
SHIFTING = ("oulad", "rotated_digits", "fairface")
LAW_SCHOOL = "law_school"
# Its T0, T3, T2, T1, T5, T4, which number the tiers in their given order.
LAW_SCHOOL_ORDER = ("4", "6", "5", "3", "1", "2")
FARULI, UNFAIRL, FARTHEST, RANDOM = "faruli", "unfairl", "farthest_first", "random_order"
FAIR_MTL = "fair_mtl"
RIVALS = (UNFAIRL, FARTHEST, RANDOM, FAIR_MTL)
# FaRULi less UnFaIRL over the six datasets, with its percentages read as points.
CLAIMED = {"accuracy": 0.006, "dp_gap": -0.024}
# 1 where more is better. The first two are the supplement's own.
METRICS = {"accuracy": 1, "dp_gap": -1, "balanced_accuracy": 1, "fair_accuracy": 1}

_ORDERS = "lifelong_fair.strategies.faruli_orders"
Method = dict[str, Any]


def methods(options: Mapping[str, Any]) -> list[Method]:
    """`options` are FaRULi's, in every order. The constant shows what plain figures are worth."""
    orders = {FARULI: FARULI, UNFAIRL: UNFAIRL}
    orders |= {FARTHEST: f"{_ORDERS}:FarthestFirst", RANDOM: f"{_ORDERS}:RandomOrder"}
    others = (FAIR_MTL, "adversarial_debiasing", "fairl", "constant")
    return [
        *({**options, "name": name, "title": title} for title, name in orders.items()),
        *({"name": name} for name in others),
    ]


def by_q(options: Mapping[str, Any]) -> list[Method]:
    """The authors' own divergence, which their text minimises and their script maximises."""
    names = {"nearest_by_q": FARULI, "farthest_by_q": f"{_ORDERS}:FarthestFirst"}
    return [{**options, "name": n, "title": title, "divergence": "q"} for title, n in names.items()]
