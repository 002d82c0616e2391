"""What a table is being read for. A benchmark loads itself, and knows nothing of the settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Purpose(NamedTuple):
    """Whether the run has test rows, trains on later tasks' labels, and follows time."""

    is_tested: bool = True
    has_later_labels: bool = False
    keeps_order: bool = False


PURPOSE = ContextVar("purpose", default=Purpose())  # noqa: B039


@contextmanager
def reading_for(purpose: Purpose) -> Iterator[None]:
    token = PURPOSE.set(purpose)
    try:
        yield
    finally:
        PURPOSE.reset(token)
