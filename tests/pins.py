"""A tiny run of each built-in strategy, pinned by name and version. `make pins` adds new ones."""

import json

import lifelong_fair as lf
from support import SMALL, TESTS, applicants, built_in, known, quick

FILE = TESTS / "fixtures/pins.json"
ORDERS = "lifelong_fair.strategies.faruli_orders:"
NAMES = [*lf.list_strategies(), f"{ORDERS}FarthestFirst", f"{ORDERS}RandomOrder"]
# A version stands for what the same options give, so a default may move.
PINNED_AT = {name: {"budget_share": 0.6} for name in ("blind_shift", "parity_bridge")}


def key(name):
    return f"{name} version {getattr(built_in(name), 'version', 1)}"


def tiny_runs(name, **options):
    """The keywords of `lf.run`, for each protocol that it serves."""
    needs, protocols = built_in(name).needs, {}
    strategy = quick("faruli" if ":" in name else name) | {"name": name}
    # Random data has no classes that lie apart, and it would never adapt.
    strategy |= known(name, batch_size=32, max_error=1) | PINNED_AT.get(name, {}) | options
    if "binary" in needs.targets:
        protocols["all labels"] = {"benchmark": SMALL, "labelled": "all"}
        if needs.later_labels != "required" and not needs.offline:
            protocols["one label"] = {"benchmark": SMALL}
    if "numeric" in needs.targets:
        roles = {"label": "height", "sensitive": "sex", "task": "city", "target": "numeric"}
        protocols["numeric"] = {"data": applicants(), "labelled": "all", **roles}
    return {at: one | {"strategy": strategy, "probes": False} for at, one in protocols.items()}


def pin(result):
    scores = result.predictions["score"].tolist()[::9]
    return {"order": result.order, "scores": [round(score, 6) for score in scores]}


if __name__ == "__main__":
    pins = json.loads(FILE.read_bytes()) if FILE.exists() else {}
    for name in (name for name in NAMES if key(name) not in pins):
        pins[key(name)] = {at: pin(lf.run(**one)) for at, one in tiny_runs(name).items()}
    lines = [f"{json.dumps(name)}: {json.dumps(runs)}" for name, runs in sorted(pins.items())]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
