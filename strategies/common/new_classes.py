"""Tells a step that brings a class for the first time."""

from collections.abc import Sequence

from lifelong_fair import Step, Strategy


class NotesClasses(Strategy):
    """A later step is brief, since it starts from a trained model. A new class needs more.

    Attributes
    ----------
    has_new_class : bool
        The step has labels of a class that no earlier step had. Never so in the first step.
    """

    classes_met: Sequence[int] = (0, 1)
    has_new_class = False

    def note_classes(self, step: Step) -> None:
        """Call it once in each `learn`."""
        met = set(self.classes_met if step.index else ())
        given = set(step.rows.y[step.rows.has_label].long().tolist())
        self.has_new_class = bool(step.index and given - met)
        self.classes_met = sorted(met | given)
