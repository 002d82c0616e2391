"""Imports Avalanche, which takes seconds. Only what trains a strategy asks for it."""

import json
import os
import sys
import warnings
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lightning.pytorch.utilities.seed import isolate_rng
from torch import distributed

from lifelong_fair.errors import ConfigError, RecordError
from lifelong_fair.safe_writes import write_text


def import_avalanche() -> Any:
    """The ``avalanche`` module, imported quietly and without drawing a random number."""
    if "avalanche" not in sys.modules:
        # It makes a logger as it loads, and forbids that.
        if distributed.is_available() and distributed.is_initialized() and distributed.get_rank():
            raise ConfigError(
                "Avalanche cannot be imported inside a process group. Call lf.import_avalanche() "
                "before init_process_group."
            )
        with ExitStack() as undo:
            undo.enter_context(warnings.catch_warnings(action="ignore"))
            undo.enter_context(isolate_rng(include_cuda=False))
            if not _has_config():
                # It will not start without that file, and a cluster's home may be read-only.
                undo.callback(os.environ.update, HOME=os.environ.get("HOME", ""))
                os.environ["HOME"] = undo.enter_context(TemporaryDirectory())
            import_module("avalanche")
    return import_module("avalanche")


def _has_config() -> bool:
    """Avalanche's own write is not atomic, so one of several runs could read half a file."""
    try:
        config = Path("~/.avalanche/config.json").expanduser()
        if not config.exists():
            write_text(config, json.dumps({"dataset_location": str(config.parent / "data")}))
        return bool(json.loads(config.read_bytes()))
    except (OSError, RecordError, RuntimeError, ValueError):
        return False
