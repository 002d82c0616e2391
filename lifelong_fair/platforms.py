"""Says at the start when this system cannot do what was asked."""

import sys

from lifelong_fair.errors import ConfigError


def require_posix(what: str) -> None:
    """Workers and DDP rest on inherited descriptors, process groups and signals."""
    if sys.platform == "win32":
        raise ConfigError(f"{what} does not work on Windows. Use WSL, or Linux.")
