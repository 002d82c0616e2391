"""Takes the stored state of a built-in strategy, or of its subclass, to today's layout."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from lifelong_fair.strategy.packing import pack, unpack

Values = dict[str, Any]
# By the class that has it, where each attribute or submodule has gone.
_MOVED = {
    "Adversarial": {"audit.": "unlabelled."},
    "BlindShift": {"audit.": "unlabelled."},
    "UnFaIRL": {"audit.": "unlabelled."},
    "Fairl": {"audit.": "unlabelled.", "exemplars": "exemplars.rows"},
    "ParityBridge": {"witnesses": "witnesses.rows", "n_witnesses": "witnesses.limit"},
}
_NEVER = -1e4


def migrated_built_ins(state: Mapping[str, Any], built: nn.Module) -> Values:
    """Those among the modules of `built`, since one strategy may be the scorer of another."""
    tensors, attributes = dict(state["tensors"]), dict(state["attributes"])
    for path, module in built.named_modules():
        prefix = f"{path}.".lstrip(".")
        for owner in type(module).__mro__:
            if not owner.__module__.startswith("lifelong_fair.strategies."):
                continue
            for old, new in _MOVED.get(owner.__name__, {}).items():
                tensors = _moved(tensors, prefix + old, prefix + new)
                attributes = _moved(attributes, prefix + old, prefix + new)
            if owner.__name__ == "Corrected":
                _correction_of_version_1(attributes, prefix)
                if f"{prefix}aim" not in attributes:
                    attributes = _moved(attributes, f"{prefix}tolerance", f"{prefix}aim")
            if owner.__name__ == "GapReplay" and f"{prefix}task_sizes" in tensors:
                # Version 1 counted only each task's rows.
                sizes, groups = tensors.pop(f"{prefix}task_sizes"), vars(module)["n_groups"]
                tensors[f"{prefix}unlabelled.sizes"] = sizes[:, None].repeat(1, groups) / groups
    return {**state, "tensors": tensors, "attributes": attributes}


def _moved(values: Values, old: str, new: str) -> Values:
    """A path that ends in a dot is a submodule's."""

    def today(path: str) -> str:
        is_it = path.startswith(old) if old.endswith(".") else path == old
        return new + path.removeprefix(old) if is_it else path

    return {today(path): value for path, value in values.items()}


def _correction_of_version_1(attributes: Values, prefix: str) -> None:
    """One that went on learning under version 2 has scorers and rules of both."""
    scorers = unpack(attributes.get(f"{prefix}scorers", pack([])))
    if all("members" in scorer for scorer in scorers):
        return
    for scorer in (scorer for scorer in scorers if "members" not in scorer):
        scorer["members"] = [{part: scorer.pop(part) for part in ("encoder", "head")}]
    rules = unpack(attributes[f"{prefix}rules"])
    for rule in rules.values():
        rule.setdefault("tilt", 0.0)
        if "shares" in rule:
            # It centred each row's leanings, which is the same as centring the multipliers.
            shares, multipliers = rule.pop("shares"), rule["multipliers"]
            rule["prior"] = torch.full((attributes[f"{prefix}n_groups"],), _NEVER)
            rule["prior"][rule["groups"]] = shares.log()
            rule["set_shares"] = shares.unsqueeze(1)
            rule["multipliers"] = (multipliers - multipliers.mean(0)).unsqueeze(1)
    attributes[f"{prefix}scorers"], attributes[f"{prefix}rules"] = pack(scorers), pack(rules)
