"""What may make a table's figures mislead: refused until vouched for, or kept with its runs."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lifelong_fair.errors import DataError, listed
from lifelong_fair.readers.sheet import fold

ROWS = "rows"
"""What ``--vouch`` takes for the rows themselves."""
PEOPLE, FEW_PEOPLE, SAME_ROWS = "repeated people", "a few repeated people", "repeated rows"
LABEL_COPY, NEAR_LABEL = "copy of the label", "near copy of the label"
GROUP_COPY, NEAR_GROUP = "copy of the group", "near copy of the group"
NEAR = {LABEL_COPY: NEAR_LABEL, GROUP_COPY: NEAR_GROUP}
NO_LABEL, RARE_CLASS = "value that may be no label", "rare class"
OTHER_CODES, FUTURE_FIRST = "other values in later tasks", "later period first"
OTHER_UNIT = "other unit in later tasks"
_BOTH_SIDES = "so one person may be in both the training and the test rows"
_SENTENCES = {
    PEOPLE: f"Rows share their {{}}, {_BOTH_SIDES}. That flatters a model.",
    FEW_PEOPLE: f"A few rows share their {{}}, {_BOTH_SIDES}.",
    SAME_ROWS: f"Rows repeat their features, {_BOTH_SIDES}. That flatters a model.",
    LABEL_COPY: "The label can be read off {}. That flatters a model, unless it is known before "
    "the outcome is.",
    NEAR_LABEL: "The label can nearly be read off {}. That flatters a model, unless it is known "
    "before the outcome is.",
    GROUP_COPY: "The group can be read off {}, so every strategy sees the group.",
    NEAR_GROUP: "The group can nearly be read off {}, even by a strategy that is not given it.",
    NO_LABEL: "A value of the label {} may be a slip, or mean that there is no label.",
    RARE_CLASS: "A rare class of {} weighs as much as any other in balanced accuracy.",
    OTHER_CODES: "Some tasks share no value of {} with the first task.",
    OTHER_UNIT: "Some tasks seem to have {} in another unit than the first task.",
    FUTURE_FIRST: "The first task is not the earliest in {}, so a model is tested on its past.",
}
Stored = Mapping[str, Any]


@dataclass(frozen=True)
class Doubt:
    """Only `advice` may quote a cell, and it is not stored. A `grave` one needs ``--vouch``."""

    kind: str
    columns: tuple[str, ...]
    advice: str = ""
    grave: bool = False

    @property
    def stored(self) -> dict[str, Any]:
        return {"kind": self.kind, "columns": list(self.columns), "vouched": self.grave}

    @property
    def notice(self) -> str:
        return f"Warning: {sentence(self.stored)} {'' if self.grave else self.advice}".strip()


def sentence(doubt: Stored) -> str:
    """A stranger's entry may hold a kind that is not known here."""
    words = _SENTENCES.get(doubt["kind"], "There is a doubt about {}.")
    vouched = " The data's user vouched for it." * bool(doubt["vouched"])
    return words.format(listed(map(repr, doubt["columns"]), 8)) + vouched


def merged(doubts: Iterable[Stored]) -> Iterator[dict[str, Any]]:
    """One of each kind, with all its columns."""
    found: dict[tuple[str, bool], list[str]] = {}
    for one in doubts:
        found.setdefault((str(one["kind"]), bool(one["vouched"])), []).extend(one["columns"])
    for (kind, vouched), columns in found.items():
        yield {"kind": kind, "columns": list(dict.fromkeys(columns)), "vouched": vouched}


def shows_group(doubts: Iterable[Stored]) -> bool:
    return any(one["kind"] == GROUP_COPY for one in doubts)


def as_flag(flag: str, columns: Sequence[str]) -> str:
    return " ".join([flag, *map(repr, columns)])


def is_vouched(doubt: Doubt, vouch: Collection[str]) -> bool:
    return set(map(fold, doubt.columns or [ROWS])) <= set(map(fold, vouch))


def require_vouched(doubt: Doubt, vouch: Collection[str], is_saved_run: bool = False) -> None:
    if doubt.grave and not is_vouched(doubt, vouch):
        flag = as_flag("--vouch", doubt.columns) if doubt.columns else f"--vouch {ROWS}"
        is_too_late = is_saved_run and any(one in doubt.advice for one in ("--drop", "--split-by"))
        raise DataError(
            f"{sentence(doubt.stored | {'vouched': False})} {doubt.advice}"
            f"{' That takes a new run.' * is_too_late} If the data is as it should be, add {flag}."
        )
