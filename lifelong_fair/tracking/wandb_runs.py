"""Starts W&B runs, within what the user has told W&B: offline, a server of their own, a sweep."""

import os
import secrets
from netrc import NetrcParseError, netrc
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from lifelong_fair.errors import first_line, log

CONNECT_SECONDS = 30


def users_settings() -> Any:
    """From the environment, and from the files that ``wandb offline`` and ``wandb login`` write."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    return wandb.setup().settings


def start_run(project: str, directory: Path | None, earlier: str = "", **identity: Any) -> Any:
    """A run of its own, which records nothing about the machine, the console or the code.

    It goes on from the run with the id `earlier`, unless the server has deleted that. If the
    server does not answer at all, it is offline.
    """
    mode, ids = _mode(), [*filter(None, [earlier]), secrets.token_hex(8)]
    import wandb

    if mode != "online":
        return _init(project, directory, mode, id=ids[0], **identity)
    for run_id in ids:
        try:
            return _init(project, directory, mode, id=run_id, **identity)
        except (wandb.errors.CommError, TimeoutError) as error:
            reason = first_line(error).rstrip(".")
    log.warning("W&B does not answer: %s. Logging offline.", reason)
    # W&B keeps an id that it failed to start in use.
    return _init(project, directory, "offline", id=secrets.token_hex(8), **identity)


def _init(project: str, directory: Path | None, mode: Any, **identity: Any) -> Any:
    import wandb

    patience = {} if "WANDB_INIT_TIMEOUT" in os.environ else {"init_timeout": CONNECT_SECONDS}
    return wandb.init(
        project=project,
        dir=directory,
        mode=mode,
        reinit="create_new",
        resume="allow",
        settings=wandb.Settings(
            silent=True,
            console="off",
            disable_git=True,
            save_code=False,
            host="",
            x_disable_meta=True,
            x_disable_stats=True,
            x_save_requirements=False,
            **patience,  # type: ignore[arg-type]
        ),
        **identity,
    )


def announce(run: Any, offline_folders: str) -> None:
    if run.offline:
        log.warning("W&B is offline. To upload: wandb login, then wandb sync %s", offline_folders)
    elif run.url and not run.disabled:
        log.warning("W&B run: %s", run.url)


def _mode() -> str:
    known = users_settings()
    if asked := os.environ.get("WANDB_MODE"):
        return asked
    return "offline" if known.mode == "online" and not _is_logged_in(known) else str(known.mode)


def _is_logged_in(known: Any) -> bool:
    """`wandb.login` would say, but it asks the server and rewrites the user's settings."""
    if known.api_key or known.identity_token_file or os.environ.get("WANDB_API_KEY"):
        return True
    try:
        hosts = netrc(Path(os.environ.get("NETRC", "~/.netrc")).expanduser()).hosts
    except (OSError, NetrcParseError):
        return False
    # With its port, as `wandb login` writes it.
    return urlsplit(known.base_url).netloc in hosts
