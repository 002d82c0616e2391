"""The benchmark suite for fair lifelong learning. ``__init__.pyi`` lists its public API."""

import sys
from pathlib import Path

import lazy_loader

from lifelong_fair.store.migrations.pickled_modules import PickledModules

__version__ = "0.2.0"

# In a checkout, strategies/, benchmarks/ and the like lie beside this folder, not inside it.
_checkout = Path(__file__).parent.parent
if all((_checkout / name).exists() for name in ("pyproject.toml", "strategies", "benchmarks")):
    __path__.append(str(_checkout))

sys.meta_path.append(PickledModules())

# Names are imported on first use: torch takes seconds, and `--help` should not wait for it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
