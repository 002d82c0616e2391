"""What a benchmark is, the short way to define one from a table, and how one is loaded."""

import hashlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, dataclass_transform

import pandas as pd

from lifelong_fair.config import Choice, Settings
from lifelong_fair.data.data_file import DataFile
from lifelong_fair.data.frame_cache import cached_frame
from lifelong_fair.errors import DataError
from lifelong_fair.options import Configurable, implied_keys, options_of, resolved_options
from lifelong_fair.readers.media.device import embedding_on
from lifelong_fair.readers.purpose import PURPOSE, Purpose, reading_for
from lifelong_fair.readers.roles import LATER_ROLES, Roles
from lifelong_fair.readers.sheet import Sheet, as_frame
from lifelong_fair.readers.tabulate import build_table
from lifelong_fair.readers.task_table import TaskTable
from lifelong_fair.registry import create, is_built_in_benchmark


@dataclass(frozen=True, kw_only=True)
class About:
    """A benchmark's provenance and shape with default options, known without loading it."""

    source: str = ""
    licence: str = ""
    citation: str = ""
    task_sizes: Sequence[int] = ()
    group_shares: Mapping[str, float] = field(default_factory=dict)
    weaknesses: str = ""


class Benchmark(Configurable):
    """Base of every benchmark. Typed constructor arguments become flags and config keys."""

    about: ClassVar[About] = About()

    def __init__(self) -> None:
        """It takes no options, unless a subclass does."""

    def load(self) -> TaskTable:
        """All rows, with their labels. The runner splits, encodes and hides them."""
        raise DataError(f"{type(self).__name__} defines no load().")


@dataclass_transform(kw_only_default=True)
@dataclass(kw_only=True, eq=False)
class TableBenchmark(Roles, Benchmark):
    """A benchmark that is one table: set the `Roles` as class attributes, and write `read`.

    Attributes
    ----------
    files : sequence of DataFile
        What `read` parses. If there are any, the parsed table is cached.
    time_ordered : bool
        Whether tasks follow one another in time, which forbids re-ordering by default.
    """

    files: ClassVar[Sequence[DataFile]] = ()
    time_ordered: ClassVar[bool] = False
    implied_options = LATER_ROLES

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Make ``sensitive = "race"`` in a subclass the new default of that option."""
        super().__init_subclass__(**kwargs)
        inherited = super(cls, cls).implied_options
        cls.implied_options = {**inherited, **vars(cls).get("implied_options", {})}
        if "task" in vars(cls):
            # Both were facts about the parent's task column.
            cls.task_order = vars(cls).get("task_order", ())
            cls.time_ordered = vars(cls).get("time_ordered", False)
        unannotated = cls.__dataclass_fields__.keys() - cls.__annotations__.keys()
        parents = {name: one for name, one in options_of(cls).items() if name in unannotated}
        for name, option in (parents | options_of(Roles)).items():
            if name in vars(cls):
                value = option.parse(vars(cls)[name], f"{cls.__name__}.{name}")
                cls.__annotations__[name] = option.annotation
                setattr(cls, name, value)
        if "__init__" not in vars(cls):
            if "cut" in vars(cls):
                cls.cut = field(default_factory=dict(cls.cut).copy)
            dataclass(kw_only=True, eq=False)(cls)

    def __post_init__(self) -> None:
        has_default_order = self.task_order is type(self).task_order
        super().__post_init__()
        # The default order names values of the default task column.
        if self.task != type(self).task and has_default_order:
            self.task_order = ()

    def read(self, *contents: bytes) -> pd.DataFrame:
        """Parse the bytes of `files`. An integer index is taken for each row's source position."""
        raise DataError(f"{type(self).__name__} defines no read().")

    def frame(self) -> pd.DataFrame:
        """The raw rows, as a saved model's ``predict`` takes them."""
        # Verified even when cached, so that a corrupt file is reported on every machine alike.
        contents = [file.read() for file in self.files]
        if (key := _cache_key(self)) is None:
            return self.read(*contents)
        return cached_frame(key, lambda: self.read(*contents))

    def load(self) -> TaskTable:
        frame = as_frame(self.frame(), f"What {type(self).__name__}.read gives")
        positions = frame.index if frame.index.dtype.kind == "i" and frame.index.is_unique else None
        sheet = Sheet.of_frame(frame, type(self).__name__, self.named_columns, positions)
        return build_table([sheet], self, self.time_ordered and self.task == type(self).task)


def _cache_key(benchmark: TableBenchmark) -> str | None:
    """Of the data, the options and the source of every module that defines the benchmark."""
    owner, files = type(benchmark), benchmark.files
    try:
        code = [Path(inspect.getfile(cls)).read_bytes() for cls in owner.__mro__[:-1]]
    except (OSError, TypeError):
        return None
    inherited = {*Roles.__annotations__, *Configurable.__annotations__}
    options = {name: value for name, value in vars(benchmark).items() if name not in inherited}
    facts = [owner.__qualname__, [file.sha256 for file in files], options, pd.__version__]
    key = hashlib.sha256(b"".join([repr(facts).encode(), *code])).hexdigest()
    return key if files else None


@dataclass(frozen=True, eq=False)
class Loaded:
    """A benchmark's table, and its name and resolved options as `config`."""

    table: TaskTable
    config: dict[str, Any]
    implied: list[str]

    @property
    def title(self) -> str:
        """What results call it."""
        return str(self.config.get("title") or self.config["name"])

    @cached_property
    def fingerprint(self) -> str:
        return self.table.fingerprint()


@contextmanager
def loading_for(settings: Settings) -> Iterator[None]:
    """A benchmark that is loaded inside the block suits a run with these `settings`."""
    has_later_labels = settings.labelled == "all" or settings.label_delay is not None
    purpose = Purpose(not settings.all_rows, has_later_labels, settings.keeps_order)
    with embedding_on(settings.accelerator), reading_for(purpose):
        yield


def load_benchmark(choice: Choice) -> Loaded:
    name, benchmark = create("benchmark", Benchmark, choice.what, choice.options)
    config = {"name": name, **resolved_options(benchmark)}
    # A built-in has one first task in every scenario.
    keeps_order = PURPOSE.get().keeps_order and not is_built_in_benchmark(name)
    with reading_for(PURPOSE.get()._replace(keeps_order=keeps_order)):
        return Loaded(benchmark.load(), config, implied_keys("benchmark", benchmark))
