"""Parts that several strategies share. A plug-in may build on them too."""

from .classifier import Classifier
from .memory import Memory, spread
from .rehearsal import Rehearsing, cosine_adam
from .supervised import Supervised

__all__ = ["Classifier", "Memory", "Rehearsing", "Supervised", "cosine_adam", "spread"]
