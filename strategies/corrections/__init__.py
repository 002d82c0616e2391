"""Corrections on top of a scorer, fitted to each task's unlabelled rows."""

from .group_threshold import GroupThreshold
from .parity_shift import ParityShift

__all__ = ["GroupThreshold", "ParityShift"]
