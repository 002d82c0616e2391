"""The names under which the built-ins log the terms of their losses."""

from typing import Any

from lifelong_fair import log_curves


def log_terms(**terms: Any) -> None:
    """Each as ``train/NAME``, before its weight is applied."""
    log_curves({f"train/{name}": value for name, value in terms.items()})
