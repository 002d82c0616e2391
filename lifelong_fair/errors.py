"""What a user is told: notices, and failures that the command prints as one message."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches

log = logging.getLogger("lifelong_fair")


class LifelongFairError(Exception):
    """Base of every failure whose message is meant for the user."""


class ConfigError(LifelongFairError):
    """An unknown name, or an option with a bad value."""


class NeedsError(ConfigError):
    """A run outside what its strategy declared that it serves."""


class DataError(LifelongFairError):
    """Data that is missing, corrupt or unusable."""


class StrategyError(LifelongFairError):
    """A strategy that breaks the contract."""


class TrainingError(LifelongFairError):
    """Training that produced NaN or infinity."""


class RecordError(LifelongFairError):
    """A run folder that cannot be read or written."""


class BusyError(RecordError):
    """A folder that another process is writing to."""


@dataclass(frozen=True)
class Failure:
    """Why a job gave no result."""

    status: str
    message: str
    details: str = ""


def listed(names: Iterable[object], most: int = 20) -> str:
    """Join names for a message, cutting a long list short."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`, with the nearest one."""
    by_folded = {choice.casefold(): choice for choice in known}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    choices = f"Choose from: {listed(by_folded.values())}." if by_folded else "There are none."
    return f"Unknown {kind} {name!r}.{hint} {choices}"


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside a message of ours."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


@contextmanager
def concerning(name: str) -> Iterator[None]:
    """Says which of several things a `ConfigError` is about."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from error
