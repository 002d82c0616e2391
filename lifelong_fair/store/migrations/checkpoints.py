"""Takes what a checkpoint or an export holds beside the strategy's state to today's form."""

from typing import Any

from lifelong_fair.options import as_json
from lifelong_fair.readers.roles import LATER_ROLES
from lifelong_fair.store.lineage import FITTING
from lifelong_fair.store.migrations.records import migrated_header, with_scenario

Stored = dict[str, Any]


def migrated_run(run: Stored, version: int) -> Stored:
    """`run` has the ``header``, ``steps``, ``recipe`` and ``encoding``."""
    if version < 4:
        # A later run may have inherited such steps. The order of keys stays, as a journal has it.
        untracked = {"train_step": 0, FITTING: {"loss_scales": {}, "hardware": None}}
        steps = [step | (untracked | step) for step in run["steps"]]
        run = run | {"header": migrated_header(run["header"]), "steps": steps}
    if version < 5:
        run = run | {"header": with_scenario(run["header"])}
    reading = migrated_recipe(run["recipe"]), migrated_encoding(run["encoding"])
    return run | dict(zip(("recipe", "encoding"), reading, strict=True))


def migrated_recipe(recipe: Stored) -> Stored:
    """The fields of a `Recipe` of any age. It then reads new rows as its run did."""
    empty: Stored = {name: {} for name in ("last_years", "units", "values", "media", "known_years")}
    unknown = dict.fromkeys(("encoding", "rare_labels", "people"))
    roles = as_json(LATER_ROLES) | recipe["roles"]
    return empty | unknown | recipe | {"roles": roles}


def migrated_encoding(encoding: Stored) -> Stored:
    """The fields of an `Encoding` of any age."""
    unknown = dict.fromkeys(("rare", "usual", "rare_rows"))
    return {"embedded": [], "image": None, "image_shape": [], **unknown, **encoding}
