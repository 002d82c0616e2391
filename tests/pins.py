"""A tiny run of each built-in strategy, pinned by name and version. `make pins` adds new ones."""

import json

import lifelong_fair as lf
from lifelong_fair.options import options_of
from lifelong_fair.registry import find_class
from support import SMALL, TESTS, applicants, quick

FILE = TESTS / "fixtures/pins.json"
ORDERS = "lifelong_fair.strategies.faruli_orders:"
NAMES = [*lf.list_strategies(), f"{ORDERS}FarthestFirst", f"{ORDERS}RandomOrder"]


def key(name):
    return f"{name} version {getattr(find_class('strategy', name), 'version', 1)}"


def tiny_runs(name, **options):
    """The order of tasks and some test rows' scores, under each protocol that it serves."""
    cls = find_class("strategy", name)
    strategy = (quick("faruli") if ":" in name else quick(name)) | {"name": name}
    strategy |= {"batch_size": 32} if "batch_size" in options_of(cls) else {}
    # Random data has no classes that lie apart, and it would never adapt.
    strategy |= ({"max_error": 1} if "max_error" in options_of(cls) else {}) | options
    protocols = {}
    if "binary" in cls.needs.targets:
        protocols["all labels"] = {"benchmark": SMALL, "labelled": "all"}
        if cls.needs.later_labels != "required" and not cls.needs.offline:
            protocols["one label"] = {"benchmark": SMALL}
    if "numeric" in cls.needs.targets:
        roles = {"label": "height", "sensitive": "sex", "task": "city", "target": "numeric"}
        protocols["numeric"] = {"data": applicants(), "labelled": "all", **roles}
    results = {
        protocol: lf.run(strategy=strategy, probes=False, **options)
        for protocol, options in protocols.items()
    }
    return {
        protocol: {
            "order": result.order,
            "scores": [round(score, 6) for score in result.predictions["score"].tolist()[::9]],
        }
        for protocol, result in results.items()
    }


if __name__ == "__main__":
    pins = json.loads(FILE.read_bytes()) if FILE.exists() else {}
    pins |= {key(name): tiny_runs(name) for name in NAMES if key(name) not in pins}
    lines = [f"{json.dumps(name)}: {json.dumps(runs)}" for name, runs in sorted(pins.items())]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
