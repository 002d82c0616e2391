"""Starts W&B runs, within what the user has told W&B: offline, a server of their own, a sweep."""

import os
import secrets
from pathlib import Path
from typing import Any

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

    for run_id in ids if mode == "online" else ():
        try:
            return _init(project, directory, mode, id=run_id, **identity)
        except (wandb.errors.CommError, TimeoutError) as error:
            reason = first_line(error).rstrip(".")
    if mode == "online":
        log.warning("W&B does not answer: %s. Logging offline.", reason)
    return _init(project, directory, "offline" if mode == "online" else mode, id=ids[0], **identity)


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
    from requests.utils import get_netrc_auth

    known = users_settings()
    if asked := os.environ.get("WANDB_MODE"):
        return asked
    keys = known.api_key, known.identity_token_file, os.environ.get("WANDB_API_KEY")
    is_logged_in = any(keys) or get_netrc_auth(known.base_url)
    return str(known.mode) if is_logged_in or known.mode != "online" else "offline"
