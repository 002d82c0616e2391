"""Reads a column as categories, settling which cells are blank and which are one value."""

import pandas as pd

from lifelong_fair.errors import listed
from lifelong_fair.readers.cells import Cells
from lifelong_fair.readers.sheet import fold
from lifelong_fair.readers.spellings import (
    DOUBTFUL,
    REGION,
    Spelt,
    matches,
    natural_key,
    padded_apart,
    preferred,
    values_by_company,
)


def categories_of(cells: Cells, name: str, is_label: bool = False) -> pd.Categorical:
    spelt = Spelt.of(cells.raw(name))
    known = cells.saved.values.get(fold(name)) if cells.saved else None
    shown = spelt.values(_blanks_among(cells, name, spelt, known, is_label))
    found = matches(known, list(shown.values())) if known else [None] * len(shown)
    names = {key: match for key, match in zip(shown, found, strict=True) if match}
    new = [key for key in shown if key not in names]
    # Asked of each file only if the column as a whole has two that differ in padding.
    apart = padded_apart(new) and {
        key
        for part in cells.parts(name)
        for key in padded_apart(set(map(fold, Spelt.of(part).texts)) & set(new))
    }
    if apart:
        both = listed((repr(shown[key]) for key in sorted(apart, key=natural_key)), 4)
        cells.note(f"In {name!r}, {both} are kept apart, since one file holds them so.")
    names |= {key: shown[usual] for key, usual in preferred(new, apart).items()}
    if others := [f"{shown[k]!r} as {names[k]!r}" for k in shown if fold(names[k]) != k]:
        cells.note(f"In {name!r}, read {listed(others, 4)}.")
    return spelt.named(names)


def _blanks_among(
    cells: Cells, name: str, spelt: Spelt, known: list[str] | None, is_label: bool
) -> set[str]:
    """A saved run keeps its blanks, but a new task may be named like one."""
    kept = set(map(fold, known or ())) - cells.missing
    if known is not None and fold(name) != fold(cells.roles.task or ""):
        return cells.blanks - kept
    blanks = {text for text in spelt.texts if fold(text) in cells.blanks - kept}
    has_others = bool(blanks - {REGION}) or (spelt.codes < 0).any()
    found = values_by_company([*spelt.texts, *(known or ())], among_codes=not is_label)
    is_doubtful = REGION in found or (has_others and not is_label)
    if fold(name) not in cells.with_role and not has_others:
        # As a feature's only blank it gets an input of its own, as a category would.
        found -= {REGION}
    for text in sorted(found & blanks):
        if fold(text) not in cells.missing:
            kept.add(fold(text))
            cells.note(
                f"Took {text} in {name!r} for a name. If it marks a blank, add "
                f"--missing{'=' if text.startswith('-') else ' '}{text}."
            )
    doubtful = DOUBTFUL | {REGION} if is_doubtful else DOUBTFUL
    cells.note_blanks(name, {text for text in blanks & doubtful if fold(text) not in kept})
    return cells.blanks - kept
