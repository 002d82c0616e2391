"""Gives what an earlier release stored the keys that were added since."""

import hashlib
import json
import lzma
import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from lifelong_fair.readers.doubts import GROUP_COPY, NEAR_LABEL, PEOPLE, SAME_ROWS
from lifelong_fair.store.identity import IMPLIED_SETTINGS

# Format 1 drew and archived this series without its being declared.
UNDECLARED_SERIES = ("hedge_weights",)
# Before records had doubts, only these notices told of them.
_WARNINGS = {
    NEAR_LABEL: r"Warning: ['\"](.*)['\"] all but equals the label",
    GROUP_COPY: r"Warning: ['\"](.*)['\"] gives away the sensitive column",
    PEOPLE: r"Warning: [\d,]+ rows share their ['\"](.*)['\"] with another row",
    SAME_ROWS: r"Warning: [\d,]+ rows repeat all the features",
}


@cache
def released_sources() -> dict[str, list[bytes]]:
    """For version 1 of each built-in class, the files that the first release hashed.

    That hash names every stored run of a built-in, and is part of the hash of any plug-in that
    extends one. So it must stay computable however the files change, and this is never rewritten.
    """
    packed = files("lifelong_fair.store.migrations") / "released_sources.json.xz"
    stored = json.loads(lzma.decompress(packed.read_bytes()))
    texts = [text.encode() for text in stored["texts"]]
    return {name: [texts[at] for at in own] for name, own in stored["classes"].items()}


@cache
def _released_hashes() -> set[str]:
    return {hashlib.sha256(b"\0".join(own)).hexdigest() for own in released_sources().values()}


def with_code_facts(stored: dict[str, Any]) -> dict[str, Any]:
    """Of a record, a checkpoint's header or a cell. The source's hash used to be the identity."""
    if "strategy_id" in stored:
        return stored
    source, needs = stored["source_fingerprint"], {"objective": False, "series": []}
    version = 1 if source in _released_hashes() else None
    added = {"strategy_id": source, "strategy_version": version}
    return stored | added | {"needs": needs | stored["needs"]}


def doubts_of(record: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Of a record, whole or compact, or of a checkpoint's header."""
    return list(record.get("doubts", ())) or [
        {"kind": kind, "columns": list(found.groups()), "vouched": False}
        for notice in record.get("notices", ())
        for kind, words in _WARNINGS.items()
        if (found := re.match(words, notice))
    ]


def upgraded(header: dict[str, Any]) -> dict[str, Any]:
    """Of a record, whole or compact, or of a checkpoint's header."""
    config = header["config"] | (IMPLIED_SETTINGS | header["config"])
    return with_code_facts(header) | {"config": config, "implied": header.get("implied", [])}
