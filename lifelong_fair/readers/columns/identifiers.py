"""Columns that say who a row is about: told from features, and used to keep a person whole."""

import hashlib
import re
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_scalar

from lifelong_fair.errors import DataError
from lifelong_fair.readers.cells import Cells
from lifelong_fair.readers.notations import Floats
from lifelong_fair.readers.sheet import fold
from lifelong_fair.readers.spellings import Spelt, unpadded

MAX_CATEGORIES = 1000
FEW_IDS = 50
_LONG_NUMBER = 1e7
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_WHO = (
    "account|acct|applicant|application|borrower|candidate|case|claim|client|cust|customer|emp|"
    "employee|encounter|household|hh|individual|invoice|loan|member|order|participant|passenger|"
    "patient|person|policy|pupil|record|ref|reference|respondent|row|serial|student|subject|"
    "ticket|transaction|user"
)
_NUMBERED = "no|nr|number|code|key|ref|#"
_ID_NAME = re.compile(
    rf"(.* )?(id|uuid|guid|uid|nbr|identifier|ssn|mrn)|id ({_WHO})|.+ id .+"
    r"|index|idx|key|pk|pid|seqn|unnamed|rownames?|(.* )?e ?mail( address)?"
    rf"|(.* )?({_WHO}) ?(id|{_NUMBERED})"
    r"|applicant|client|customer|participant|patient|person|ref|reference|respondent"
    r"|serial|student|subject|user|user ?name"
)
_NUMBERED_NAME = re.compile(rf"(.* )?({_NUMBERED}|num)|id .*")
# claim_num is a count of claims as often as a claim's number.
_COUNT_OR_ID_NAME = re.compile(rf"(.* )?({_WHO}) ?num|employee")
_PERSON_ID_NAME = re.compile(
    rf"(.* )?(?!row)({_WHO}) ?(id|uuid|guid|uid|nbr|identifier|{_NUMBERED})|id ({_WHO})"
    r"|id|uuid|guid|uid|identifier|pid|(.* )?(ssn|mrn|e ?mail( address)?)"
    r"|applicant|borrower|client|customer|participant|patient|person|respondent|student"
    r"|user ?(name)?"
)
_PERSONAL_NAME = re.compile(rf"((full|{_WHO}) ?)?name")
_PART_OF_A_NAME = re.compile(r"(.* )?(first|last|given|family|middle|sur|fore) ?name")
_LARGE_COUNT = 1000


def _is_named(pattern: re.Pattern[str], name: str) -> bool:
    """PatientNo, patient_no and PATIENT NO. are the same two words."""
    return bool(pattern.fullmatch(" ".join(_WORD.findall(name)).lower()))


def names_people(name: str) -> bool:
    """As customer_id does, and branch_id does not."""
    return _is_named(_PERSON_ID_NAME, name)


def is_personal(name: str) -> bool:
    """Whether it names people, in whole as full_name does, or in part as surname does."""
    return any(_is_named(one, name) for one in (_PERSON_ID_NAME, _PERSONAL_NAME, _PART_OF_A_NAME))


def may_name_people(name: str) -> bool:
    return any(_is_named(one, name) for one in (_ID_NAME, _COUNT_OR_ID_NAME, _PERSONAL_NAME))


def plain_cells(cells: Cells, name: str) -> pd.Series:
    """None of a column that may have been dropped for holding what cannot be read as text."""
    with suppress(DataError):
        firsts = (cell for part in cells.parts(name) for cell in part.dropna().iloc[:1])
        if all(is_scalar(cell) and not isinstance(cell, bytes) for cell in firsts):
            return cells.raw(name)
    return pd.Series([], dtype="str")


def could_be_numbering(column: pd.Series) -> bool:
    """It is text, or whole numbers that count rows or are long."""
    if column.dtype == "category":
        return True
    values = pd.to_numeric(column.dropna(), errors="coerce").dropna().to_numpy(float)
    is_text = 2 * len(values) < column.count()
    return bool(is_text or ((values == values.round()).all() and _is_serial(values)))


def _is_serial(values: Floats) -> bool:
    return bool(np.ptp(values) < 2 * len(values) or values.min() >= _LONG_NUMBER)


def _is_named_id(name: str, distinct: int, filled: int, may_count: bool = False) -> bool:
    """A name such as file_no counts only if most values differ."""
    if _is_named(_ID_NAME, name) or (_is_named(_COUNT_OR_ID_NAME, name) and not may_count):
        return distinct > min(FEW_IDS, filled / 2) and distinct > 2
    return _is_named(_NUMBERED_NAME, name) and distinct > max(FEW_IDS, filled / 2)


def is_text_id(cells: Cells, name: str) -> bool:
    """If it is, there is a notice."""
    column = cells.raw(name)
    distinct, filled = column.nunique(), len(column)
    if distinct <= 20 * MAX_CATEGORIES:
        spelt = Spelt.of(column)
        values = spelt.named(spelt.values(cells.blanks))
        distinct, filled = len(values.categories), int(values.notna().sum())
    most = min(MAX_CATEGORIES, max(FEW_IDS, filled / 2))
    if distinct > most or distinct == len(cells) > 10 or _is_named_id(name, distinct, filled):
        cells.note(
            f"Left out {name!r}: with {distinct:,} distinct values it looks like an ID or free "
            "text; --categorical keeps it, and --text or --image reads it as that."
        )
        return True
    return False


def is_numeric_id(cells: Cells, name: str, column: Floats) -> bool:
    """Whole numbers that are named as an ID, or that never repeat and count rows or are long."""
    values = column[~np.isnan(column)]
    if (values != values.round()).any():
        return False
    distinct = len(pd.unique(values))
    is_named = _is_named_id(name, distinct, len(values), float(np.median(values)) < _LARGE_COUNT)
    if is_named or (distinct == len(values) > FEW_IDS and _is_serial(values)):
        cells.note(f"Left out {name!r}, which looks like an ID; --numeric keeps it.")
        return True
    return False


def people_in(cells: Cells, name: str) -> tuple[pd.Index, np.ndarray]:
    """The distinct values, however they are spelt, and each row's among them; -1 if blank."""
    spelt = Spelt.of(cells.raw(name))
    keys = [None if key in cells.blanks else unpadded(key) for key in map(fold, spelt.texts)]
    codes, distinct = pd.factorize(pd.Series(keys, dtype=object))
    return distinct, np.append(codes, -1)[spelt.codes]


def read_people(cells: Cells, task: pd.Categorical) -> NDArray[np.uint64] | None:
    """With --split-by, a number for each row that depends on that column's value alone."""
    if cells.roles.split_by is None:
        return None
    name = cells.find(cells.roles.split_by, "--split-by")
    cells.require_everywhere(name, "--split-by needs it in every file.")
    distinct, codes = people_in(cells, name)
    keys, blank = list(distinct), np.flatnonzero(codes < 0)
    if len(blank):
        cells.note(
            f"{name!r} is blank in {len(blank):,} row(s), and each is split as a person of its "
            f"own. The first is on {cells.where(blank[0])}."
        )
        place = pd.Series(blank).groupby(task.codes[blank]).cumcount()
        codes[blank] = len(keys) + np.arange(len(blank))
        keys += [f"\0{fold(its)}\0{at}" for its, at in zip(task[blank], place, strict=True)]
    if len(keys) < FEW_IDS:
        cells.note(
            f"Warning: {name!r} has only {len(keys)} value(s), so the shares of training and test "
            "rows may be far from the usual ones."
        )
    digests = b"".join(hashlib.blake2b(key.encode(), digest_size=8).digest() for key in keys)
    people: NDArray[np.uint64] = np.frombuffer(digests, "<u8")[codes]
    return people
