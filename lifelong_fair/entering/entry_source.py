"""The user's own files behind a strategy."""

import inspect
import sys
from collections.abc import Iterator
from importlib.util import decode_source
from types import ModuleType
from typing import Any

from lifelong_fair.contract.strategy import Strategy
from lifelong_fair.contract.subclassing import BUILT_IN
from lifelong_fair.errors import ConfigError
from lifelong_fair.store.fingerprint import is_library
from lifelong_fair.store.source_files import file_of, import_root, sources_by_file
from lifelong_fair.sweep.plan import Entrant


def source_of(entrant: Entrant) -> dict[str, str]:
    """By path from where it is imported. The libraries that it imports are left out."""
    found: dict[str, str] = {}
    for code in (c for one in entrant.candidates for c in _code_in(one.method.strategy)):
        module = sys.modules.get(code.__module__)
        if code.__module__ == "__main__" or (_is_own(code) and not file_of(module)):
            raise ConfigError(
                f"{code.__qualname__} is defined in a script or a notebook. Move it to a file of "
                "its own, and run it from there."
            )
        for name, text in _files_of(module, code) if module and _is_own(code) else ():
            if found.setdefault(name, text) != text:
                raise ConfigError(f"{entrant.title} uses two files called {name}. Rename one.")
    return dict(sorted(found.items()))


def _code_in(strategy: Strategy) -> Iterator[Any]:
    yield from type(strategy).__mro__
    for value in strategy._given_options.values():
        if inspect.isclass(value) or inspect.isfunction(value):
            yield value
    if (inner := strategy._wrapped()) is not None:
        yield from _code_in(inner)


def _is_own(code: Any) -> bool:
    """An installed package counts if it defines a strategy, and not for a layer or a mixin."""
    if is_library(code.__module__) or code.__module__.startswith(BUILT_IN):
        return False
    file = file_of(sys.modules.get(code.__module__))
    is_strategy = inspect.isclass(code) and issubclass(code, Strategy)
    return is_strategy or not (file and "site-packages" in file.parts)


def _files_of(module: ModuleType, code: Any) -> Iterator[tuple[str, str]]:
    root, files = import_root(module), sources_by_file(module)
    # Importing a module runs its packages' own files first.
    package = module.__name__
    while package := package.rpartition(".")[0]:
        files |= sources_by_file(sys.modules[package])
    for file, content in files.items():
        if decode_source(content).encode() != content.removeprefix(b"\xef\xbb\xbf"):
            raise ConfigError(f"{file} is not UTF-8. Save it so, and run {code.__name__} again.")
        yield file.absolute().relative_to(root).as_posix(), content.decode()
