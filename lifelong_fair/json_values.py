"""Strict JSON: undefined is null, never NaN."""

import hashlib
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lifelong_fair.errors import RecordError, first_line
from lifelong_fair.safe_writes import write_text


def to_json(value: Any) -> Any:
    """`value` with arrays and tensors as lists, and NaN and infinity as None."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        finite = np.isfinite(value)
        return (value if finite.all() else np.where(finite, value, np.array(None))).tolist()
    if isinstance(value, dict | Mapping):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return to_json(value.tolist()) if hasattr(value, "tolist") else value


def unstacked(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """As JSON values, a dict for each place along the first axis."""
    return rows_of({name: to_json(values) for name, values in columns.items()})


def rows_of(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def digest(value: Any) -> str:
    """The same for equal values, in whatever order their keys came."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def flattened(nested: Mapping[str, Any], separator: str = ".") -> dict[str, Any]:
    """``{"a": {"b": 1}}`` as ``{"a.b": 1}``."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}{separator}{k}": v for k, v in flattened(value, separator).items()}
        else:
            flat[key] = value
    return flat


def readable_json(value: Any, indent: str = "") -> str:
    """Indented JSON, except that an array of numbers stays on one line however deep it nests."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = [f"{inner}{json.dumps(key)}: {readable_json(v, inner)}" for key, v in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + readable_json(v, inner) for v in value) + f"\n{indent}]"
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def stored_text(version: int, content: Mapping[str, Any]) -> str:
    return f"{readable_json(to_json({'format_version': version, **content}))}\n"


def write_stored(path: Path, version: int, content: Mapping[str, Any]) -> None:
    write_text(path, stored_text(version, content))


def read_stored(path: Path, supported: int) -> dict[str, Any]:
    """The content of a JSON file of ours."""
    try:
        stored: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise RecordError(f"{path} is damaged: {first_line(error)}.") from error
    check_format(stored, supported, path)
    return stored


def check_format(stored: Any, supported: int, path: Path | str) -> None:
    """Refuse a file that is not ours, or that a later release wrote."""
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise RecordError(f"{path} was not written by lifelong_fair: it has no format_version.")
    if version > supported:
        raise RecordError(
            f"{path} has format_version {version}, and this release reads up to {supported}. "
            "Upgrade lifelong_fair."
        )
