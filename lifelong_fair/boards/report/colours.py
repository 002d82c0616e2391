"""How a strategy looks. Its colour follows from its name alone, so it is the same everywhere."""

from collections.abc import Iterable
from itertools import count

from lifelong_fair.boards.ranking.sorting import base_title

# Those of one suite are far apart in Oklab. Upper bounds are black, and floors are grey.
BUILT_IN = {
    "adversarial_debiasing": "#770066",
    "alfr": "#bb55bb",
    "balanced_moments": "#996600",
    "balanced_replay": "#22cc99",
    "blind_shift": "#bb2255",
    "constant": "#8f8f8f",
    "der": "#663355",
    "er_ace": "#118855",
    "ewc": "#008877",
    "exponentiated_gradient": "#006600",
    "fair_consistency": "#887711",
    "fair_mtl": "#555555",
    "fair_mtl_deep": "#000000",
    "fair_projection": "#114477",
    "fairl": "#dd88ff",
    "faruli": "#0072b2",
    "finetune": "#8888ff",
    "frozen_linear": "#bbbb33",
    "fsw": "#1199ff",
    "gap_replay": "#00cccc",
    "gdumb": "#cc4466",
    "group_threshold": "#77cc66",
    "icarl": "#ff8844",
    "joint": "#000000",
    "laftr": "#ff6677",
    "low_rate": "#bdbdbd",
    "lwf": "#449900",
    "memory_replay": "#8844bb",
    "naive": "#1155aa",
    "parity_bridge": "#009e73",
    "parity_shift": "#6644bb",
    "parity_tracker": "#771144",
    "refit_linear": "#bb6600",
    "refit_trees": "#008811",
    "replay": "#005522",
    "self_training": "#0099dd",
    "source_only": "#e69f00",
    "tracker_bound": "#000000",
    "unfairl": "#772200",
    "window_linear": "#ff8899",
    "window_trees": "#cc66bb",
}
# More vivid than any built-in's. Their number is a prime, so that `mine_1` to `mine_9` all differ.
OWN = (
    *("#aa0000", "#0066ff", "#33bb00", "#ff00ff", "#6600ff", "#ff2299"),
    *("#ff1100", "#aa0088", "#aa55ff", "#661199", "#0000dd"),
)
SHAPES = 7


def colour_of(title: str) -> str:
    """As ``#rrggbb``. A strategy's versions share it."""
    name = base_title(title)
    return BUILT_IN.get(name) or OWN[_number(name) % len(OWN)]


def shapes_of(titles: Iterable[str]) -> dict[str, int]:
    """Which of `SHAPES` markers each gets: its name's, unless another of its colour has that."""
    shapes: dict[str, int] = {}
    for title in sorted(set(titles)):
        taken = [shapes[other] for other in shapes if colour_of(other) == colour_of(title)]
        wanted = (at % SHAPES for at in count(_number(base_title(title))))
        shapes[title] = next(one for one in wanted if taken.count(one) <= len(taken) // SHAPES)
    return shapes


def _number(name: str) -> int:
    return int.from_bytes(name.encode())
