"""Features that begin with an image, held as bytes: a quarter of the room that floats take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

_VALUES_PER_CHUNK = 2**19
_CHUNK_ROWS = 8, 1024


@dataclass(frozen=True, eq=False)
class Pixels:
    """Stands in for ``Rows.x`` until that is read, with the few tensor methods that `Rows` uses.

    Attributes
    ----------
    image : uint8, (rows, channels x height x width)
        Copies share it. It is never written to, since reading ``x`` makes floats of its own.
    others : float32, (rows, features after the image)
    """

    image: Tensor
    others: Tensor

    def _each(self, change: Callable[[Tensor], Tensor]) -> "Pixels":
        return Pixels(change(self.image), change(self.others))

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, index: Tensor | slice) -> "Pixels":
        return self._each(lambda part: part[index])

    def index_select(self, axis: int, positions: Tensor) -> "Pixels":
        return self._each(lambda part: part.index_select(axis, positions))

    def clone(self) -> "Pixels":
        return Pixels(self.image, self.others.clone())

    def __deepcopy__(self, _: object) -> "Pixels":
        return self.clone()

    def to(self, *where: Any, **options: Any) -> "Pixels":
        return self._each(lambda part: part.to(*where, **options))

    @property
    def device(self) -> torch.device:
        return self.image.device

    @property
    def chunk_rows(self) -> int:
        """How many to turn into floats at a time."""
        least, most = _CHUNK_ROWS
        return min(most, max(least, _VALUES_PER_CHUNK // self.image.shape[1]))

    def as_floats(self) -> Tensor:
        image = self.image.to(self.others.dtype).div_(255)
        return torch.cat([image, self.others], dim=-1) if self.others.shape[-1] else image


def joined(parts: Sequence[Tensor | Pixels]) -> Any:
    """One after another. They stay bytes if all that have rows are."""
    packed = [part for part in parts if isinstance(part, Pixels)]
    if packed and all(isinstance(part, Pixels) or not len(part) for part in parts):
        image = torch.cat([part.image for part in packed]) if packed[1:] else packed[0].image
        return Pixels(image, torch.cat([part.others for part in packed]))
    return torch.cat([part.as_floats() if isinstance(part, Pixels) else part for part in parts])


class FloatsWhenRead:
    """A dataclass field that replaces `Pixels` by their floats for good, so that edits last."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, holder: object, owner: type | None = None) -> Tensor:
        if holder is None:
            raise AttributeError(self._name)  # As for any field that has no default.
        value: Tensor | Pixels = holder.__dict__[self._name]
        if isinstance(value, Pixels):
            value = holder.__dict__[self._name] = value.as_floats()
        return value

    def __set__(self, holder: object, value: Tensor | Pixels) -> None:
        holder.__dict__[self._name] = value
