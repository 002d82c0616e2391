"""FaIRL (Chowdhury and Chaturvedi 2023): fair incremental learning by rate reduction."""

from .rates import drift, rate_reduction
from .strategy import Fairl

__all__ = ["Fairl", "drift", "rate_reduction"]
