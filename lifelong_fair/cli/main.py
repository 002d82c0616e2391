"""The ``lifelong-fair`` command. Each handler imports what it needs, so `--help` stays quick."""

import io
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import lifelong_fair as lf
from lifelong_fair.boards.grid.suite import GRID_FILE, grid_config
from lifelong_fair.cli.parser import parse
from lifelong_fair.config import merge_config, read_config
from lifelong_fair.errors import LifelongFairError, listed, log
from lifelong_fair.runner.stopping import Signals, Terminated

BAD_INPUT = 2
_RESUMES = "The same command goes on from what was saved."
_SECONDS_FOR_RANK_ZERO = 3
_MOST_FINDINGS = 8
# These defer a signal until all ranks can stop together.
_HANDLE_SIGNALS = ("run", "learn")
# Between `row` and the scores are an ID and an image's path, at most.
_DECISIONS = r"(source,)?row,([^,]*,){0,2}(score(_[^,]*)?,)+prediction(,predicted_value)?(,z\d+)*$"


def main(argv: Sequence[str] | None = None) -> int:
    # DDP would warn at every fit, from C++, that no parameter went unused.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log.addHandler(to_stderr := logging.StreamHandler())
    try:
        command, arguments = parse(sys.argv[1:] if argv is None else argv)
        with nullcontext() if command in _HANDLE_SIGNALS else Signals().handled():
            return _HANDLERS[command](arguments) or 0
    except LifelongFairError as error:
        return _stop(f"Error: {error}", BAD_INPUT)
    except KeyboardInterrupt:
        return _stop(f"Interrupted. {_RESUMES}", 128 + signal.SIGINT)
    except Terminated:
        return _stop(f"Terminated. {_RESUMES}", 128 + signal.SIGTERM)
    except BrokenPipeError:
        # As in `lifelong-fair list | head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    finally:
        log.removeHandler(to_stderr)


def _stop(message: str, status: int) -> int:
    if _is_rank_zero():
        print(message, file=sys.stderr)
    else:
        # A launcher kills every process as soon as one fails, and rank 0 has yet to say why.
        time.sleep(_SECONDS_FOR_RANK_ZERO)
    return status


def _is_rank_zero() -> bool:
    """Under DDP every process runs the command, and one speaks for all."""
    group = sys.modules.get("torch.distributed")
    if group and group.is_available() and group.is_initialized():
        return bool(group.get_rank() == 0)
    return "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["LOCAL_RANK"] == "0"


def _run(arguments: dict[str, Any]) -> None:
    from_file = read_config(arguments.pop("config")) if "config" in arguments else {}
    # An agent's trial that logged nothing would leave its sweep blind.
    trial = {"wandb": os.environ.get("WANDB_PROJECT")} if "WANDB_SWEEP_ID" in os.environ else {}
    config = merge_config({"progress": True}, trial, from_file, arguments)
    from lifelong_fair.runner.execution import execute, prepared
    from lifelong_fair.store.run_folder import folder_name

    with prepared(config) as (run, devices):
        result = execute(run, devices, run.settings.out or Path("runs", folder_name(run.header)))
    _show(result)


def _show(result: Any) -> None:
    from lifelong_fair.tracking.run_printout import print_result

    if _is_rank_zero():
        print_result(result)


def _grid_options(arguments: dict[str, Any]) -> dict[str, Any]:
    if len(arguments.get("seeds", ())) == 1:
        (arguments["seeds"],) = arguments["seeds"]
    return {"progress": True} | arguments


def _grid(arguments: dict[str, Any]) -> int:
    config = grid_config(arguments.pop("suite", None), _grid_options(arguments))
    from lifelong_fair.boards.grid.hardware import head_start

    with head_start(config):
        from lifelong_fair.boards.grid.running import execute_grid
        from lifelong_fair.store.grid_cells import FINISHED, INAPPLICABLE

        runs = execute_grid(config)
    print(", ".join(f"{count} {status}" for status, count in runs["status"].value_counts().items()))
    failed = runs[~runs["status"].isin([FINISHED, INAPPLICABLE])]
    for run in failed.drop_duplicates(["strategy", "message"]).itertuples():
        print(f"{run.strategy} on {run.benchmark} {run.status}: {run.message} See {run.folder}.")
    print(f"A row per run: {config.execution.out / GRID_FILE}")
    return int(len(failed) > 0)


def _leaderboard(arguments: dict[str, Any]) -> int:
    from lifelong_fair.boards.report.printout import print_leaderboard

    board = lf.leaderboard(arguments.pop("suite", None), **_grid_options(arguments))
    print_leaderboard(board, board.focus)
    if board.failures:
        print(f"\n{board.failures} run(s) failed: see {board.page.parent}/runs/*/failure.json")
    print(f"\nThe report: {board.page}")
    return int(board.failures > 0)


def _compare(arguments: dict[str, Any]) -> None:
    from lifelong_fair.boards.report.printout import print_comparison

    print_comparison(lf.compare(**arguments))


def _paper(arguments: dict[str, Any]) -> None:
    print(*lf.paper(**arguments), sep="\n")


def _pack(arguments: dict[str, Any]) -> None:
    entry = lf.pack(**arguments)
    files = listed(entry.source) or "no source, since the strategy is a built-in"
    print(f"Wrote {entry.archive.path}: {len(entry.archive.records):,} runs, and {files}.")


def _verify(arguments: dict[str, Any]) -> int:
    outcomes = lf.verify(arguments.pop("entry"), **{"progress": True} | arguments)
    print(*outcomes, sep="\n")
    if failures := sum(outcome.failed for outcome in outcomes):
        print(f"{failures} check(s) failed.")
    elif any(outcome.status == "skipped" for outcome in outcomes):
        print("No check failed, but its scores are unverified until a sample is re-run.")
    elif any(outcome.status == "warning" for outcome in outcomes):
        print("No check failed, and one warned.")
    else:
        print("All checks passed.")
    return int(failures > 0)


def _log(arguments: dict[str, Any]) -> int:
    return int(not lf.log_result(**arguments))


def _load(arguments: dict[str, Any]) -> Any:
    code = {key: arguments.pop(key) for key in ("strategy", "trust_code") if key in arguments}
    return lf.load(arguments.pop("folder"), **code)


def _predict(arguments: dict[str, Any]) -> None:
    from lifelong_fair.safe_writes import replace_all, require_ours
    from lifelong_fair.store.table_files import (
        check_table_name,
        first_columns,
        table_bytes,
        tables_in,
    )

    out = Path(arguments.pop("out"))
    check_table_name(out)
    marks = {out: first_columns(_DECISIONS)}
    require_ours(marks, tables_in(arguments["data"]))
    model = _load(arguments)
    predictions = model.predict(**arguments)
    replace_all(marks, {out: table_bytes(predictions, out)})
    mean = predictions["prediction"].mean()
    summary = f"their mean is {mean:.4g}"
    if model.objective.classes:
        shares = predictions["predicted_value"].value_counts(normalize=True)
        summary = listed((f"{share:.1%} are {value}" for value, share in shares.items()), 5)
    elif model.objective.has_classes:
        summary = f"{mean:.1%} are 1 ({model.label_values[1]})"
    if (named := model.reader.recipe.favourable) is not None:
        approved = (predictions["prediction"] == named).mean()
        summary += f", and {approved:.1%} get the favourable {model.label_values[named]!r}"
    print(f"Wrote {len(predictions):,} predictions to {out}; {summary}.")


def _learn(arguments: dict[str, Any]) -> None:
    _show(_load(arguments).learn(**{"progress": True} | arguments))


def _audit(arguments: dict[str, Any]) -> None:
    found = lf.audit(_load(arguments), **arguments)
    print(found.outcome)
    for heading, sentences in found.findings.items():
        print(f"\n{heading}")
        for sentence in sentences[:_MOST_FINDINGS]:
            print(f"  {sentence}")
        if more := sentences[_MOST_FINDINGS:]:
            print(f"  The page has {len(more)} more.")
    print(f"\nThe page: {found.page}")


def _export(arguments: dict[str, Any]) -> None:
    model = _load(arguments)
    path = model.export(**arguments)
    print(f"Wrote {path}. It predicts and can be audited, holds no kept rows, and cannot learn.")


def _reproduce(arguments: dict[str, Any]) -> None:
    from lifelong_fair.reproduction import create_study
    from lifelong_fair.tracking.terminal import print_frame

    study = create_study(arguments.pop("study"), {"progress": True} | arguments)
    print_frame(study.summary(study.run()), text_columns=3)
    print(f"All tables and figures: {study.out / 'report.md'}")


def _check(arguments: dict[str, Any]) -> int:
    choice = merge_config({"benchmark": "synthetic"}, arguments).strategy
    from lifelong_fair.checks.contract import outcomes

    failures = doubts = 0
    for outcome in outcomes(choice):
        print(outcome, flush=True)
        failures += outcome.failed
        doubts += outcome.status == "warning"
    passed = f"No check failed, and {doubts} warned." if doubts else "All checks passed."
    print(f"{failures} check(s) failed." if failures else passed)
    return int(failures > 0)


def _list(arguments: dict[str, Any]) -> None:
    from lifelong_fair.cli.catalogue import print_catalogue

    print_catalogue(arguments.get("name"))


_HANDLERS: dict[str, Callable[[dict[str, Any]], int | None]] = {
    "run": _run,
    "leaderboard": _leaderboard,
    "compare": _compare,
    "paper": _paper,
    "pack": _pack,
    "verify": _verify,
    "grid": _grid,
    "log": _log,
    "predict": _predict,
    "learn": _learn,
    "audit": _audit,
    "export": _export,
    "reproduce": _reproduce,
    "check": _check,
    "list": _list,
}
