"""Corrections on top of a scorer, fitted to each task's unlabelled rows."""

from .blind_shift import BlindShift
from .group_threshold import GroupThreshold
from .parity_shift import ParityShift

__all__ = ["BlindShift", "GroupThreshold", "ParityShift"]
