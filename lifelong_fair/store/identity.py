"""What makes two runs the same run."""

from collections.abc import Mapping
from typing import Any

from lifelong_fair.config import SCENARIO
from lifelong_fair.errors import RecordError
from lifelong_fair.json_values import digest, flattened
from lifelong_fair.readers.roles import WHERE_MEDIA_LIE
from lifelong_fair.registry import is_built_in_benchmark

Header = Mapping[str, Any]
IDENTITY = ("config", "data_fingerprint", "source_fingerprint", "protocol_version", "continues")
IMPLIED_SETTINGS = {
    **{"criterion": "demographic_parity", "approval_rate": None, "all_rows": False},
    **SCENARIO,
}
"""At these values a setting is no part of the identity. So adding one here changes no id."""
REVISIONS = "revisions"
"""The key for what a run does otherwise than a run of the same config once did, if anything."""
OF_STRATEGY = "strategy: "
"""Begins a revision that the strategy names, and not the library."""
EDITED = "its code has changed since some of its runs, and its version has not"
# The fingerprint says whether the data is the same, wherever it lies. Vouching changes no figure.
_NOT_IDENTITY = [f"benchmark.{name}" for name in ("data", "folder", "vouch", *WHERE_MEDIA_LIE)]


def identity_of(header: Header) -> dict[str, Any]:
    """Everything that makes a run this run, by flat name."""
    config = {k: v for k, v in header["config"].items() if (k, v) not in IMPLIED_SETTINGS.items()}
    for kind, _, option in (key.partition(".") for key in header["implied"]):
        config[kind] = {name: value for name, value in config[kind].items() if name != option}
    # Under the name that it has always had here, since folders are named after this.
    code = {"source_fingerprint": header["strategy_id"]}
    flat = flattened(config | {key: header[key] for key in IDENTITY[1:]} | code)
    revised = header.get(REVISIONS, [])
    # The published records go by the ids of runs on built-in benchmarks.
    if revised and is_built_in_benchmark(config["benchmark"]["name"]):
        revised = [name for name in revised if name.startswith(OF_STRATEGY)]
    if revised:
        flat[REVISIONS] = revised
    for key in flat.keys() & {"benchmark.name", "strategy.name"}:
        flat[key] = flat[key].rpartition("/")[2]  # A plug-in's file may lie anywhere too.
    return {key: value for key, value in flat.items() if key not in _NOT_IDENTITY}


def identified(header: Header) -> dict[str, Any]:
    """A new run's header, with its ``run_id``. From then on that is read, and never computed."""
    return {**header, "run_id": digest(identity_of(header))}


def differences(one: Header, other: Header) -> list[str]:
    """The names of the settings and fingerprints in which two runs differ."""
    a, b = identity_of(one), identity_of(other)
    names = [name for name in a | b if a.get(name) != b.get(name)]
    # The same source is the same code, whether or not a version stands for it.
    if one["source_fingerprint"] == other["source_fingerprint"]:
        return [name for name in names if name != "source_fingerprint"]
    if len({one["strategy_version"], other["strategy_version"]} - {None}) > 1:
        return [name.replace("source_fingerprint", "strategy_version") for name in names]
    return names


def is_edited(one: Header, other: Header) -> bool:
    """Whether the user's code differs under one version. Tests hold a built-in to its version."""
    own = {one["has_own_version"], other["has_own_version"]}
    return (
        True in own
        and None not in own  # Its hash cannot be compared.
        and one["strategy_id"] == other["strategy_id"]
        and one["source_fingerprint"] != other["source_fingerprint"]
    )


def edited_error(strategy: str) -> RecordError:
    return RecordError(
        f"{strategy}: {EDITED}. Raise its version or, if it behaves as before, add "
        "--trust-version (in Python, trust_version=True)."
    )
