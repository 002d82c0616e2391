"""Corrections on top of a scorer, fitted to each task's unlabelled rows.

Correcting sampling noise opens a gap on new rows. If the measured gap is g, its sampling variance
is v and the share c of it is left, new rows have a squared gap of c^2 g^2 + (1 - 2c) v. So a
correction takes the largest c that meets its aim, or else the c that comes nearest.
"""

from .blind_shift import BlindShift
from .group_threshold import GroupThreshold
from .parity_shift import ParityShift

__all__ = ["BlindShift", "GroupThreshold", "ParityShift"]
