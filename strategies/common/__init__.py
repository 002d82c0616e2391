"""Parts that several strategies share. A plug-in may build on them too."""

from .classifier import Classifier, Supervised
from .memory import Memory, spread
from .rehearsal import Rehearsing
from .training import cosine_adam

__all__ = ["Classifier", "Memory", "Rehearsing", "Supervised", "cosine_adam", "spread"]
