"""Finds the values of a trained model that only a few people have, and withholds them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from lifelong_fair.data.encoding import Encoding
from lifelong_fair.data.rarity import (
    FEW_PEOPLE,
    Rare,
    rare_values,
    rows_with,
    withheld,
    without_rare_values,
)
from lifelong_fair.errors import ConfigError, listed, log
from lifelong_fair.metrics.kinds import KINDS
from lifelong_fair.readers.columns.groups_and_tasks import CROSS
from lifelong_fair.readers.recipe import Recipe
from lifelong_fair.readers.sheet import fold
from lifelong_fair.readers.spellings import matches, spelling
from lifelong_fair.runner.trainee import Trainee
from lifelong_fair.strategy.pixels import Pixels
from lifelong_fair.strategy.rows import Rows
from lifelong_fair.strategy.state import rows_in

# Of fewer kept rows, a value that many people have could well seem rare.
_ENOUGH_ROWS = 1000
Sizes = Mapping[str, np.ndarray]
"""How many rows each of the "tasks", "groups" and "classes" had, where that was noted."""


@dataclass(frozen=True)
class RareValues:
    """Positions among each column's categories, and among the tasks, groups and classes."""

    categories: Rare
    tasks: Sequence[int]
    groups: Sequence[int]
    classes: Sequence[int]

    @classmethod
    def of(
        cls, trained: Trainee, encoding: Encoding, noted: Sizes, more: Iterable[Rows], way_out: str
    ) -> "RareValues":
        """What a model did not note is counted in the rows that it kept, and in `more`.

        Without a `way_out` to refuse with, those are all the rows that there are.
        """
        schema = trained.schema
        lengths = {
            "tasks": len(trained.learned),
            "groups": sum(map(bool, schema.groups)),
            "classes": len(schema.classes),
        }
        unnoted = [kind for kind, length in lengths.items() if length and kind not in noted]
        sizes, categories, is_sure = dict(noted), encoding.rare, True
        rows = encoding.rare_rows or {}
        if unnoted or categories is None:
            kept = rows_in([vars(module) for module in trained.strategy.modules()])
            x, columns = _distinct([*kept, *more], encoding.width)
            is_sure = not way_out or len(x) >= _ENOUGH_ROWS
            for kind in unnoted:
                sizes[kind] = (columns[kind][:, None] == np.arange(lengths[kind])).sum(axis=0)
            if categories is None:
                categories = rare_values(encoding, codes := encoding.codes_in(x), columns["groups"])
                rows = rows_with(categories, codes)
        rare = {
            kind: np.flatnonzero(sizes[kind][:length] < FEW_PEOPLE).tolist() if length else []
            for kind, length in lengths.items()
        }
        counted = [rare[kind] for kind in unnoted] + [*categories.values()] * (not encoding.rare)
        if any(counted) and not is_sure:
            raise ConfigError(
                "This model did not note which values only a few people have, and kept too few "
                f"rows to tell. {way_out}"
            )
        if rows:
            most_first = sorted(rows.items(), key=lambda one: -one[1][0])
            log.warning(
                "Warning: values that only a few people have are withheld, so rows that have them "
                "may be decided otherwise than by the full model: %s.",
                listed((f"{name!r} in {n:,} of {of:,} rows" for name, (n, of) in most_first), 20),
            )
        # Its user has named that one, and the model's options hold it.
        rare["classes"] = [at for at in rare["classes"] if at != schema.favourable]
        return cls(categories, **rare)

    def group_names(self, groups: Sequence[str], columns: int = 1) -> list[str]:
        """A name has a part for each sensitive column."""
        names = zip(groups, withheld(groups, self.groups), strict=True)
        return [old if old == new else CROSS.join([new] * columns) for old, new in names]

    def encoding(self, encoding: Encoding) -> Encoding:
        """A rare category is then one that it has not seen."""
        encoding = without_rare_values(encoding, self.categories)
        return replace(encoding, groups=withheld(encoding.groups, self.groups))

    def recipe(self, recipe: Recipe, groups: Sequence[str]) -> Recipe:
        """Its `groups` are those that are left. Only what reads new rows stays."""
        unread: dict[str, object] = {"task_order": [], "first_task": None, "image_folder": None}
        # A numeric label's levels are people's own values.
        classes = withheld(recipe.label_values, self.classes) * KINDS[recipe.target].has_classes
        shown = {part for group in groups for part in group.split(CROSS)}
        values = {
            name: [v for v in own if v in shown or ("&" in v and any(v in g for g in groups))]
            for name, own in recipe.values.items()
        }
        if own := recipe.values.get(label := fold(recipe.roles["label"])):
            hidden = set(
                own if recipe.classes or recipe.rare_labels is None else recipe.rare_labels
            )
            # Reading a label needs those that its user has named.
            named = *np.ravel([recipe.roles["positive"]]).tolist(), recipe.roles["favourable"]
            hidden -= {*classes, *matches(own, [spelling(v) for v in named if v is not None])}
            values[label] = withheld(own, [at for at, value in enumerate(own) if value in hidden])
        roles = recipe.roles | unread
        recipe = replace(recipe, rare_labels=[], people=None)
        return replace(recipe, roles=roles, label_values=classes, values=values)


def _distinct(kept: Iterable[Rows], width: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """A row may be kept in two places, with its label in one. Rows of other inputs are skipped."""
    parts = [torch.empty(0, width + 3)]
    for rows in kept:
        x = rows.held.others if isinstance(rows.held, Pixels) else rows.held
        if x.ndim == 2 and x.shape[1] >= width:
            parts.append(torch.column_stack([x[:, :width], rows.task, rows.group, rows.y]).float())
    frame = pd.DataFrame(torch.cat(parts).detach().numpy()).sort_values(width + 2)
    table = frame.drop_duplicates(list(range(width + 2))).to_numpy()
    return table[:, :width], dict(zip(("tasks", "groups", "classes"), table.T[width:], strict=True))
