"""Where downloads and other things that can be made again are kept, and whether to download."""

import os
from pathlib import Path

from platformdirs import user_cache_path

CACHE_VARIABLE = "LIFELONG_FAIR_CACHE"
OFFLINE_VARIABLE = "LIFELONG_FAIR_OFFLINE"


def cache_folder() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("lifelong_fair")).expanduser()


def is_offline() -> bool:
    return os.environ.get(OFFLINE_VARIABLE, "0") not in ("", "0")
