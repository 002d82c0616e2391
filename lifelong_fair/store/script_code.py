"""What identifies code that has no file to itself: a script's, a notebook's or a function's own.

It is the text of each function, and the values that the text names.
"""

import ast
import dis
import inspect
import linecache
import logging
import time
import uuid
from argparse import Namespace
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from lifelong_fair.strategy.base import Needs

_IGNORED = ("__doc__", "__module__", "__firstlineno__", "search_space")
_ADDING = ("add", "append", "extend", "insert", "setdefault", "update")
_CONSTANT = (int, float, str, type, staticmethod, classmethod, property, FunctionType, ModuleType)
# When `logging` was imported, which is about when the program was read.
_STARTED = time.time() - logging.makeLogRecord({}).relativeCreated / 1000
_tree = lru_cache(maxsize=256)(ast.parse)


def class_parts(cls: type) -> Iterator[Any]:
    # Sorted, as they are once it has been sent to a worker.
    members = {name: one for name, one in sorted(vars(cls).items()) if name not in _IGNORED}
    methods = filter(inspect.isfunction, map(inspect.unwrap, filter(callable, members.values())))
    own = {k: v for k, v in members.items() if not k.startswith("__") or isinstance(v, _CONSTANT)}
    return _named_values(own, [node for one in methods for node in ast.walk(_tree(_text(one)))])


def function_parts(function: FunctionType) -> Iterator[Any]:
    code, cells = function.__code__, (cell.cell_contents for cell in function.__closure__ or ())
    values = {name: function.__globals__.get(name) for name in _global_names(code)}
    values |= dict(zip(code.co_freevars, cells, strict=True))
    parameters = inspect.signature(function, follow_wrapped=False).parameters
    values |= {name: parameter.default for name, parameter in parameters.items()}
    yield (text := _text(function))
    yield from _named_values(values, list(ast.walk(_tree(text))))


def _text(function: FunctionType) -> str:
    """Kept on the function, and so sent with it to a worker, which has no notebook to read.

    Where it cannot be known, a token stands for this one definition and matches no other.
    """
    if "_source_text" not in vars(function):
        vars(function)["_source_text"] = _definition(function) or repr(uuid.uuid4().hex)
    return str(vars(function)["_source_text"])


def _definition(function: FunctionType) -> str | None:
    """Without its comments and layout."""
    code, file = function.__code__, Path(function.__code__.co_filename)
    if code.co_qualname.startswith("__create_fn__"):  # A dataclass wrote it, from its fields.
        return repr(code.co_varnames)
    if file.is_file() and file.stat().st_mtime > _STARTED:
        return None  # It may no longer be what Python read.
    try:
        tree = _tree("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return None
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
    ]
    return ast.unparse(found[0]) if len(found) == 1 else None


def _global_names(code: CodeType) -> list[str]:
    """As cloudpickle finds them, so that a worker has every one."""
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    nested = (one for one in code.co_consts if isinstance(one, CodeType))
    return own + [name for one in nested for name in _global_names(one)]


def _named_values(values: Mapping[str, Any], nodes: list[ast.AST]) -> Iterator[Any]:
    """Code, constants and settings. A list or dict that the code adds to is a log."""
    logs = {_name(node.value) for node in nodes if _adds(node)}  # type: ignore[attr-defined]
    for name, value in values.items():
        if isinstance(value, Needs):
            yield {k: v for k, v in vars(value).items() if v != getattr(Needs, k)}
        elif isinstance(value, Namespace | SimpleNamespace) or is_dataclass(type(value)):
            yield _fields_read(name, value, nodes)
        elif isinstance(value, _CONSTANT) or (is_json(value) and name not in logs):
            # A library's code is not hashed, so its name must tell ReLU from Tanh.
            yield from (name, value, getattr(value, "__name__", None))
        elif inspect.isbuiltin(value):
            yield from (name, value.__name__)


def _fields_read(name: str, settings: object, nodes: list[ast.AST]) -> dict[str, Any]:
    """All of them, unless the code is seen to do nothing with it but read some."""
    read = [n.attr for n in nodes if isinstance(n, ast.Attribute) and _name(n.value) == name]
    fields = {k: v for k, v in inspect.getmembers_static(settings) if is_json(v) and k[0] != "_"}
    is_picked = 0 < len(read) == sum(_name(node) == name for node in nodes)
    return {k: fields[k] for k in read} if is_picked and fields.keys() >= {*read} else fields


def _adds(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript):
        return isinstance(node.ctx, ast.Store)
    return isinstance(node, ast.Attribute) and node.attr in _ADDING


def _name(node: ast.AST) -> str | None:
    """Of ``name`` or of ``self.name``."""
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", None)


def is_json(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return all(map(is_json, value.values() if isinstance(value, Mapping) else value))
    return value is None or isinstance(value, int | float | str)
