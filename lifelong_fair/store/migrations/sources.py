"""The text that stands for a version of a built-in class in a hash.

Earlier releases hashed the built-ins' files, after those of a plug-in that extends one. So a hash
that they stored can be computed again only from that text, which is kept and never changed.
"""

import hashlib
import json
import lzma
from functools import cache
from importlib.resources import files
from typing import Literal

Hash = Literal["strategy_id", "source_fingerprint"]


def built_in_parts(label: str, of: Hash) -> list[bytes]:
    """`label` is as in ``Finetune version 1``, and stands for a version that came later."""
    return _released()[of].get(label, [label.encode()])


@cache
def first_ids() -> set[str]:
    """Those of version 1 of each built-in, from before a record had a version."""
    parts = _released()["strategy_id"].values()
    return {hashlib.sha256(b"\0".join(own)).hexdigest() for own in parts}


@cache
def _released() -> dict[str, dict[str, list[bytes]]]:
    packed = files("lifelong_fair.store.migrations") / "released_sources.json.xz"
    stored = json.loads(lzma.decompress(packed.read_bytes()))
    texts = [text.encode() for text in stored.pop("texts")]
    return {
        of: {label: [texts[at] for at in own] for label, own in classes.items()}
        for of, classes in stored.items()
    }
