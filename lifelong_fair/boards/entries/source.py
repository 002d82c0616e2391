"""The user's own files behind a strategy."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from lifelong_fair.boards.grid.plan import StrategySearch
from lifelong_fair.errors import ConfigError
from lifelong_fair.registry import BUILT_IN
from lifelong_fair.runner.preparation import Method
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.fingerprint import is_library
from lifelong_fair.store.identity import is_edited
from lifelong_fair.store.source_files import file_of, import_root, sources_by_file
from lifelong_fair.strategy.base import Strategy

_IMPORT_PATH = re.compile(r'"([\w.]+):([\w.]+)"')


def source_of(search: StrategySearch) -> dict[str, str]:
    """By path from where it is imported. The libraries that it imports are left out."""
    waiting = [module for one in search.candidates for module in _modules_of(one.method)]
    modules = (one for one in list(sys.modules.values()) if isinstance(one, ModuleType))
    imported = {vars(module).get("__file__"): module for module in modules}
    found: dict[str, str] = {}
    seen = set()
    while waiting:
        if (module := waiting.pop()) in seen:
            continue
        seen.add(module)
        # Importing a module runs its package's own file first.
        package = sys.modules.get(module.__name__.rpartition(".")[0])
        waiting += [package] if package and file_of(package) else []
        for file, content in sources_by_file(module).items():
            name = file.absolute().relative_to(import_root(module)).as_posix()
            if found.setdefault(name, text := _text_of(file, content)) != text:
                raise ConfigError(f"{search.title} uses two files called {name}. Rename one.")
            waiting += [imported[str(file)]] if str(file) in imported else []
    return dict(sorted(found.items()))


def has_other_source(archive: Archive, search: StrategySearch) -> bool:
    """Whether some run was of other code, which declared the same version."""
    return any(
        is_edited(archive.records[one["run"]], candidate.method.code)
        for cell in archive.cells
        for one, candidate in zip(cell.candidates, search.candidates, strict=True)
        if one["run"] in archive.records
    )


def _modules_of(method: Method) -> Iterator[ModuleType]:
    """Those of its classes, and the user's own that its options name."""
    strategies = filter(None, [method.strategy, method.strategy.wrapped_strategy()])
    classes = [cls for one in strategies for cls in type(one).__mro__]
    named = [(cls.__module__, cls.__qualname__, issubclass(cls, Strategy)) for cls in classes]
    named += [(m, a, False) for m, a in _IMPORT_PATH.findall(json.dumps(method.options))]
    for name, attribute, is_strategy in named:
        module = sys.modules.get(name)
        if name == "__main__" or (is_strategy and not file_of(module)):
            raise ConfigError(
                f"{attribute} is defined in a script or a notebook. Move it to a file of its own, "
                "and run it from there."
            )
        if module and (file := file_of(module)) and not is_library(name):
            # An installed package counts if it defines a strategy, and not for a layer or a mixin.
            is_own = is_strategy or "site-packages" not in file.parts
            yield from [module] * (is_own and not name.startswith(BUILT_IN))


def _text_of(file: Path, content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8. Save it so, and run the strategy again.") from None
