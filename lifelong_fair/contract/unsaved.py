"""Stands in a loaded strategy for what its run could not save, and refuses every use."""

from typing import Any, NoReturn

from lifelong_fair.errors import RecordError


class UnsavedError(RecordError):
    """A saved model that needs something which its checkpoint lacks. Its argument names that."""

    def __str__(self) -> str:
        return (
            f"This model cannot predict: it needs {self.args[0]}, which a checkpoint could not "
            "hold. Predict with the run's result.strategy, or keep that state as tensors or arrays."
        )


class Unsaved:
    """A strategy that needs it only to learn, as it may need a trainer, still predicts."""

    def __init__(self, where: str) -> None:
        self._where = where

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UnsavedError(self._where)

    def __getattr__(self, name: str) -> Any:
        # Copying asks for these, and must go through.
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    __bool__ = __call__ = __contains__ = __getitem__ = __iter__ = __len__ = __float__ = _refuse
    __add__ = __radd__ = __mul__ = __rmul__ = __matmul__ = __rmatmul__ = __array__ = _refuse
