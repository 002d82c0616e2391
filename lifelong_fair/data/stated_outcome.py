"""Whether it is known which of two classes people want, and the refusal where that matters."""

from collections.abc import Mapping, Sequence
from typing import Any

from lifelong_fair.errors import ConfigError
from lifelong_fair.options import as_json, options_of
from lifelong_fair.readers.sheet import fold
from lifelong_fair.readers.spellings import TRUTHS
from lifelong_fair.registry import find_class, is_built_in_benchmark

WANTED = ("accepted", "approved", "graduated", "granted", "hired", "passed", "promoted", "repaid")
"""Names of a label that say themselves that its yes is the favourable outcome."""


def is_stated(benchmark: str, roles: Mapping[str, Any], values: Sequence[str]) -> bool:
    """By ``--favourable``, by the label's name, or by a built-in benchmark's definition.

    The last two state class 1, so they need no place in a record or a fingerprint.
    """
    if roles.get("favourable") is not None:
        return True
    if len(values) != 2:
        return False
    if fold(roles.get("label", "")) in WANTED and TRUTHS.get(fold(values[1])):
        return True
    if not is_built_in_benchmark(benchmark):
        return False
    options = options_of(find_class("benchmark", benchmark))
    names = options.keys() & roles.keys() & {"label", "positive"}
    return all(roles[name] == as_json(options[name].default) for name in names)


def refuse_unstated(what: str, values: Sequence[object], flag: str = "--favourable") -> None:
    """Of many classes none is ever assumed, and the objective refuses for itself."""
    if len(values) == 2:
        raise ConfigError(
            f"{what} is about the outcome that people want, and nothing says whether that is "
            f"{values[0]!r} or {values[1]!r}. Name it with {flag}."
        )
