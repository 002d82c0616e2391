"""Which column is what: the options that divide a table into tasks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from lifelong_fair.errors import ConfigError
from lifelong_fair.metrics.criteria import Target
from lifelong_fair.options import options_of

Names = str | tuple[str, ...]
Value = str | bool | int | float
LISTS = (
    *("sensitive", "task_order", "drop", "categorical", "numeric"),
    *("missing", "not_missing", "text", "vouch"),
)
_FEW_NAMES = 10
# Each is of no use without the column that it is about.
ABOUT_MEDIA = {
    **dict.fromkeys(("image_folder", "image_model", "image_size", "pixels"), "image"),
    "text_model": "text",
}
WHERE_MEDIA_LIE = ("image_folder", "image_model", "text_model")
LATER_ROLES = {
    **dict.fromkeys(("split_by", "last_year", "image", *ABOUT_MEDIA, "favourable")),
    **{"not_missing": (), "text": (), "pixels": False, "vouch": ()},
}
"""The options that the first release lacked, at the values that it had in effect."""


def _not_a_column(value: Any) -> Any:
    """A Series would be taken for a list of names. Names are few, and do not repeat."""
    if len(getattr(value, "shape", ())) == 1 and len(value) > min(len(set(value)), _FEW_NAMES):
        raise ValueError(
            "give a column's name, and not its values. Add them to the data first, as with "
            "data.assign(name=values)"
        )
    return value


_NAMED = BeforeValidator(_not_a_column)
_PLACE = BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)


def _parse_cuts(value: Any) -> Any:
    """Accept ``age=25,60`` and lists of those, beside ``{"age": [25, 60]}``."""
    if not isinstance(value, Mapping):
        texts = value if isinstance(value, list) else [value]
        specs = [str(text).rpartition("=") for text in texts]
        if not all(column for column, _, _ in specs):
            raise ValueError("write it as COLUMN=POINT,POINT, such as age=25,60")
        value = {column: points.split(",") for column, _, points in specs}
    return {c: p if isinstance(p, list | tuple) else [p] for c, p in value.items()}


@dataclass(kw_only=True, eq=False)
class Roles:
    """The roles of a table's columns. Names and values match whatever their case or spacing.

    Parameters
    ----------
    label
        The column to predict. It may be blank.
    target
        binary: the label has two values. classes: it has up to 100. numeric: it is a number to
        regress on.
    positive
        The label's value or values that count as 1; all others count as 0. Not needed for 0/1,
        yes/no or true/false.
    sensitive
        The column of groups. Several are crossed.
    cut
        Points at which to cut a numeric sensitive column, such as age=25,60.
    task
        The column of tasks. Leave it out when each file is a task.
    period
        Make tasks from the dates in the task column.
    first_task
        The labelled task to start from. The default is the one with most labels or, with
        --label-delay or --scored, the first in order.
    task_order
        Tasks that arrive first, in this order. The rest follow by name, or as an ordered
        categorical column has them.
    min_task_rows
        Leave out tasks with fewer rows.
    id
        A column that identifies rows. It is copied to the predictions and is no feature.
    drop
        Columns that are not features.
    categorical
        Columns to one-hot encode, whatever they look like.
    numeric
        Columns to keep as numbers, whatever they look like.
    missing
        More spellings of a blank cell, such as -999.
    decimal
        The decimal mark, where a value such as 1,234 leaves it open.
    date_order
        dmy, mdy or ymd, where a date such as 01/02/2024 leaves it open.
    split_by
        A column of people. All rows of one go to training, to validation or to test.
    not_missing
        Values that look blank and are not, such as NA or None.
    last_year
        The latest year that two digits stand for: with 2010, 09 is 2009 and 11 is 1911.
    image
        A column of paths to images. A frozen pretrained model turns each into features.
    image_folder
        Where those paths start from. The default is the folder of the table.
    image_model
        That model, as a name on the Hugging Face hub or a folder. Default: timm/resnet18.a1_in1k.
    image_size
        The side that images are resized to. The default is the model's own, or 64 for pixels.
    pixels
        Learn the images from their pixels, with no frozen model.
    text
        Columns of free text. A frozen pretrained model turns each text into features.
    text_model
        That model, as a name on the Hugging Face hub or a folder. Default:
        sentence-transformers/all-MiniLM-L6-v2.
    favourable
        The label's value that people want, such as 0 where 1 means a default. Ratios, their flags,
        equal opportunity, an approval rate and an audit are about it. The last two need it.
    vouch
        Columns that are as they should be, though they look like a copy of the label or the
        group, or like people who repeat; or rows, for rows that repeat. The record keeps the doubt.
    """

    label: Annotated[str, _NAMED] = ""
    target: Target = "binary"
    positive: Value | tuple[Value, ...] | None = None
    sensitive: Annotated[Names, _NAMED] = ()
    cut: Annotated[Mapping[str, tuple[float, ...]], BeforeValidator(_parse_cuts)] = field(
        default_factory=dict
    )
    task: Annotated[str | None, _NAMED] = None
    period: Literal["month", "quarter", "year"] | None = None
    first_task: str | None = None
    task_order: Names = ()
    min_task_rows: PositiveInt = 1
    id: Annotated[str | None, _NAMED] = None
    drop: Names = ()
    categorical: Names = ()
    numeric: Names = ()
    missing: Names = ()
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    split_by: Annotated[str | None, _NAMED] = None
    not_missing: Names = ()
    last_year: Annotated[int, Field(ge=1000, le=9999)] | None = None
    image: Annotated[str | None, _NAMED] = None
    image_folder: Path | None = None
    image_model: Annotated[str | None, _PLACE] = None
    image_size: Annotated[int, Field(ge=4, le=1024)] | None = None
    pixels: bool = False
    text: Annotated[Names, _NAMED] = ()
    text_model: Annotated[str | None, _PLACE] = None
    favourable: Value | None = None
    vouch: Names = ()

    def __post_init__(self) -> None:
        options = options_of(Roles)
        for name in ("label", "sensitive", "task", "id", "split_by", "image", "text"):
            if hasattr(value := getattr(self, name), "shape"):
                setattr(self, name, options[name].parse(value, f"--{name}"))
        if isinstance(self.positive, list | tuple) and len(self.positive) == 1:
            (self.positive,) = self.positive
        for name in LISTS:
            value = getattr(self, name)
            setattr(self, name, (value,) if isinstance(value, str) else tuple(value))
        self.cut = options["cut"].parse(self.cut, "--cut")
        for name in ("label", "sensitive"):
            if not getattr(self, name):
                raise ConfigError(f"--{name} is required: it names the {name} column.")
        if self.positive is not None and not self.positives:
            raise ConfigError("--positive needs a value: the one that counts as 1.")
        if self.period and not self.task:
            raise ConfigError("--period needs --task, the column that holds the dates.")
        for name, column in ABOUT_MEDIA.items():
            if getattr(self, name) and not getattr(self, column):
                flag = name.replace("_", "-")
                raise ConfigError(f"--{flag} needs --{column}, the column of {column}s.")
        if self.pixels and self.image_model:
            raise ConfigError(
                "--image-model names a frozen model, and --pixels uses none. To fine-tune one, "
                "give it as --strategy.encoder."
            )

    @property
    def media_columns(self) -> list[str]:
        """That of images first."""
        return [name for name in (self.image, *self.text) if name]

    @property
    def named_columns(self) -> list[str]:
        names = (
            self.label,
            *self.sensitive,
            self.task,
            self.id,
            self.split_by,
            *self.media_columns,
        )
        return [name for name in names if name]

    @property
    def positives(self) -> tuple[Value, ...]:
        if isinstance(self.positive, list | tuple):
            return tuple(self.positive)
        return () if self.positive is None else (self.positive,)
