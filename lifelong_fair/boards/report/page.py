"""``index.html``: one file that asks the network for nothing. Its script draws the figures."""

import gzip
import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

from lifelong_fair.boards.report.page_content import PageBoard, content_of
from lifelong_fair.markup import templates

_TRANSFER, _LIVE, _INCREMENTAL, _LABELLED, _OTHER = SCENARIOS = (
    *("Transfer", "Live", "Class-incremental"),
    *("All labels", "Other"),
)
_SENTENCES = {
    _TRANSFER: "Only the first task has labels: does a model stay accurate and fair on the rest?",
    _LIVE: "A task is decided before its labels come: were the decisions good and fair that day?",
    _INCREMENTAL: "Each step is scored on all tasks so far: are new classes learned, and old ones "
    "kept, for every group?",
    _LABELLED: "Every task comes with its labels: is the last model accurate and fair on them all?",
    _OTHER: "These runs follow a schedule of their own, which the line above the ranking states.",
}
_SCRIPTS = ("elements", "address", "ranking", "plots", "figures", "main")


def page(boards: Sequence[PageBoard], links: Mapping[str, str]) -> str:
    """`links` are addresses, by their titles."""
    scenarios = [
        {"name": name, "sentence": _SENTENCES[name], "boards": list(map(content_of, own))}
        for name in SCENARIOS
        if (own := [board for board in boards if _scenario(board.track.protocol) == name])
    ]
    # Packed, it is a sixth of the size, and no text in it can end its element.
    text = json.dumps(scenarios, allow_nan=False, separators=(",", ":"))
    template = templates(__package__, "template").get_template("index.html")
    return template.render(
        links=links,
        content=b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode(),
        style=_asset("page.css"),
        library=_asset("chart.umd.min.js"),
        script="\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
    )


def _scenario(protocol: Mapping[str, Any]) -> str:
    scored, has_all = protocol.get("scored", "end"), protocol["labelled"] == "all"
    if scored == "live":
        return _LIVE
    if has_all:
        return _INCREMENTAL if scored == "seen" else _LABELLED
    return _TRANSFER if scored == "end" and not protocol.get("label_delay") else _OTHER


def _asset(name: str) -> str:
    return (files(__package__) / "template" / name).read_text(encoding="utf-8")
