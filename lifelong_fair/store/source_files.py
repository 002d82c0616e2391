"""The source files behind a module, found by path: a late import is not in `sys.modules` yet."""

import ast
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import ModuleType

from lifelong_fair.errors import ConfigError

# Each file's content when it was last read, and the import of it that was in force then.
_seen: dict[Path, tuple[bytes, object]] = {}


def file_of(module: ModuleType | None) -> Path | None:
    file = Path(getattr(module, "__file__", None) or "")
    return file if file.suffix == ".py" and file.is_file() else None


def import_root(module: ModuleType) -> Path:
    """The folder from which its name starts."""
    file = Path(str(module.__file__)).absolute()
    return file.parents[module.__name__.count(".") + (file.stem == "__init__")]


def sources(module: ModuleType) -> list[bytes]:
    return list(sources_by_file(module).values())


def sources_by_file(module: ModuleType) -> dict[Path, bytes]:
    """Of its file, and of those that it imports from its own package or folder, in turn."""
    if (first := file_of(module)) is None:
        return {}
    package = module.__name__.partition(".")[0]
    root = next((folder for folder in first.parents if folder.name == package), None)
    # The built-ins' files import one another relatively, and the rest is the library.
    root = None if package == "lifelong_fair" else root
    found, waiting, imports = {}, [first], _imports_by_file()
    while waiting:
        if (file := waiting.pop(0)) not in found:
            found[file] = _read(file, imports.get(str(file)))
            waiting += _imported_files(file, found[file], root)
    return found


def _imports_by_file() -> dict[object, object]:
    """Something that is new each time a module is imported or reloaded."""
    modules = [vars(one) for one in list(sys.modules.values()) if isinstance(one, ModuleType)]
    return {names.get("__file__"): names.get("__spec__") or names for names in modules}


def note_imports() -> None:
    """After a run, so that a helper which it imported late is known by that import."""
    late = {file: content for file, (content, loaded) in _seen.items() if loaded is None}
    imports = _imports_by_file() if late else {}
    _seen.update({file: (content, imports.get(str(file))) for file, content in late.items()})


def _read(file: Path, loaded: object) -> bytes:
    # A checkout on another system may have other line endings.
    content = file.read_bytes().replace(b"\r\n", b"\n")
    before, loaded_before = _seen.get(file, (content, None))
    if content != before and loaded is not None and loaded_before is loaded:
        raise ConfigError(
            f"{file} was edited after Python imported it, so a run would use the old code under "
            "the new one's name. Restart Python, or reload that module."
        )
    _seen[file] = content, loaded
    return content


def _imported_files(file: Path, content: bytes, root: Path | None) -> Iterator[Path]:
    for level, (first, *rest) in _imported_names(content):
        if level:
            start = file.parents[level - 1] / first
        elif root and first == root.name:
            start = root
        elif file.parent.name != "site-packages" and first != "lifelong_fair":
            start = file.parent / first
        else:
            continue
        path = start.joinpath(*rest)
        yield from filter(Path.is_file, (path / "__init__.py", path.with_name(f"{path.name}.py")))


@lru_cache(maxsize=256)
def _imported_names(content: bytes) -> list[tuple[int, list[str]]]:
    """How many dots lead each name, and its parts."""
    names = []
    try:
        nodes = list(ast.walk(ast.parse(content)))
    except SyntaxError:  # Importing it will say so.
        return []
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [(0, alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parts = node.module.split(".") if node.module else []
            names += [(node.level, parts or [""])]
            names += [(node.level, [*parts, alias.name]) for alias in node.names]
    return names
