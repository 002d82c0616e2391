"""FaRULi: unsupervised lifelong learning with sustained representation fairness."""

from .hedge import Hedge, regret_bound
from .strategy import FaRULi, UnFaIRL

__all__ = ["FaRULi", "Hedge", "UnFaIRL", "regret_bound"]
