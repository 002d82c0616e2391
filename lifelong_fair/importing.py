"""Imports the user's own code from ``module:name`` or ``file.py:name``."""

import hashlib
import sys
import traceback
from collections.abc import Sequence
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from lifelong_fair.errors import ConfigError, first_line, unknown


def import_object(path: str) -> Any:
    """Whatever goes wrong in the imported code becomes one message that says where."""
    source, _, name = path.rpartition(":")
    if source.endswith(".py") and not Path(source).expanduser().is_file():
        raise ConfigError(f"{source} does not exist.")
    try:
        module = _run_file(Path(source).expanduser()) if source.endswith(".py") else _import(source)
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
        place = f" (line {frames[0].lineno} of {Path(frames[0].filename).name})" if frames else ""
        raise ConfigError(f"{type(error).__name__}: {first_line(error)}{place}.") from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise ConfigError(unknown("class", name, classes)) from None


def located(name: str, folders: Sequence[str]) -> str:
    """``file.py:Class`` by where its file was, if it is still there; else `name` as it is."""
    source, _, attribute = name.rpartition(":")
    places = (Path(folder, Path(source).expanduser()) for folder in folders)
    file = next(filter(Path.is_file, places), None) if source.endswith(".py") else None
    return f"{file}:{attribute}" if file else name


def imported_module(source: str) -> ModuleType | None:
    """The module or file, if this process has imported it already."""
    return sys.modules.get(_module_name(Path(source)) if source.endswith(".py") else source)


def _import(name: str) -> ModuleType:
    # Unlike `python -m`, an installed command does not look in the working folder.
    if Path(f"{name}.py").is_file() or Path(name.partition(".")[0], "__init__.py").is_file():
        make_importable(Path.cwd())
    return import_module(name)


def _run_file(path: Path) -> ModuleType:
    """Run again on each call, so that an edit counts; its neighbours are importable from it."""
    make_importable(path.resolve().parent)
    module = sys.modules[_module_name(path)] = ModuleType(_module_name(path))
    module.__file__ = str(path.resolve())
    exec(compile(path.read_bytes(), module.__file__, "exec"), vars(module))
    return module


def _module_name(path: Path) -> str:
    """A name of its own, so that a file called random.py replaces no library."""
    return f"_plugin_{hashlib.sha256(bytes(path.expanduser().resolve())).hexdigest()[:12]}"


def make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
