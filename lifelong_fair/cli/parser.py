"""The command's arguments. Values stay text here: their constructors' types check them."""

import argparse
import re
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from lifelong_fair import __version__
from lifelong_fair.boards.entries.options import Verification
from lifelong_fair.boards.grid.suite import (
    HEADLINE_SUITE,
    SHARED,
    Execution,
    Publishing,
    Suite,
    packaged_suites,
)
from lifelong_fair.boards.report.paper_options import PaperOptions
from lifelong_fair.config import HARDWARE, UNRECORDED, Settings
from lifelong_fair.errors import ConfigError, listed, unknown
from lifelong_fair.metrics.criteria import CRITERIA
from lifelong_fair.options import option_help, options_of
from lifelong_fair.readers.roles import LISTS, Roles
from lifelong_fair.reproduction import STUDIES

_MANY = (*LISTS, "cut", "positive")
_SUITE_LISTS = ("benchmarks", "strategies", "seeds", "labelled", "merge", "show", "columns")
_TAKE_DOTTED = ("run", "check", "grid", "leaderboard", "reproduce")
_COLUMNS = (
    *("label", "sensitive", "task", "id", "drop", "categorical", "numeric"),
    *("split_by", "image", "text", "vouch"),
)
_SHOWN_AS = dict.fromkeys(_COLUMNS, "COL") | {"favourable": "VALUE"}
_DOTTED = re.compile(r"--((?:strategy|benchmark|slurm)\.[^=]+)(?:=(.*))?", re.DOTALL)
_STRATEGY_HELP = "A name, module:Class or file.py:Class."


class _Parser(argparse.ArgumentParser):
    """Keeps its `flags`, and those of them that are `switches`."""

    def __init__(self, **kwargs: Any) -> None:
        self.flags: list[str] = []
        self.switches: list[str] = []
        self._section: Any = super()
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **kwargs)

    def begin_section(self, title: str) -> None:
        """The arguments that follow are shown under this title."""
        self._section = self.add_argument_group(title)

    def add_argument(self, *names: str, **style: Any) -> argparse.Action:
        action: argparse.Action = self._section.add_argument(*names, **style)
        if action.help != argparse.SUPPRESS:
            self.flags += [flag for flag in action.option_strings if flag.startswith("--")]
        if isinstance(action, argparse.BooleanOptionalAction):
            self.switches += names
        return action

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def parse(argv: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command, and the arguments that were given."""
    parser = _Parser(prog="lifelong-fair", description="Benchmarks for fair lifelong learning.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary, add_arguments in (
        ("run", "Train and evaluate one strategy on one benchmark, or on your own data.", _run),
        ("leaderboard", "Run a suite, rank the strategies, and write a report.", _leaderboard),
        ("compare", "Say whether one row of a leaderboard is better than another.", _compare),
        ("paper", "Write a LaTeX table and PDF figures of a leaderboard's rows.", _paper),
        ("pack", "Put a strategy's records and source in one file, to submit it.", _pack),
        ("verify", "Check an entry's protocol, data and seeds, and re-run a sample.", _verify),
        ("grid", "Run benchmarks x strategies x settings x seeds, here or on Slurm.", _grid),
        ("predict", "Predict new rows with a saved run.", _predict),
        ("learn", "Add a new task to a saved run, or labels to one that it has met.", _learn),
        ("audit", "Measure a saved model on any files, and write a page about it.", _audit),
        ("export", "Write a saved run's model without its kept rows, to hand over.", _export),
        ("log", "Log a finished run to W&B or another logger.", _log),
        ("reproduce", "Reproduce the tables and figures of a paper.", _reproduce),
        ("check", "Test a strategy against the contract.", _check),
        ("list", "Show the strategies and benchmarks, or one of them with its options.", _list),
    ):
        add_arguments(commands.add_parser(name, help=summary, description=summary))
    if not argv:
        parser.print_help()
        parser.exit()
    if not argv[0].startswith("-") and argv[0] not in commands.choices:
        raise ConfigError(unknown("command", argv[0], commands.choices))
    rest, dotted = _split_dotted(argv) if argv[0] in _TAKE_DOTTED else (argv, {})
    chosen = commands.choices.get(argv[0], parser)
    known, extra = parser.parse_known_args([_as_switch(word, chosen) for word in rest])
    if extra:
        raise ConfigError(unknown("option", extra[0].partition("=")[0], chosen.flags))
    arguments = vars(known) | dotted
    return arguments.pop("command"), arguments


def _as_switch(word: str, parser: _Parser) -> str:
    """``--probes=False``, as a sweep's agent writes it, is ``--no-probes``."""
    match = re.fullmatch(r"--([\w-]+)=(true|false)", word, re.IGNORECASE)
    if not match or f"--{match[1]}" not in parser.switches:
        return word
    return f"--{'no-' * (match[2].lower() == 'false')}{match[1]}"


def _split_dotted(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Take out ``--strategy.NAME VALUE``, whose names are known only once the class is imported."""
    rest, dotted, words = [], {}, list(argv)
    while words:
        word = words.pop(0)
        if not (match := _DOTTED.fullmatch(word)):
            rest.append(word)
        elif match[2] is not None:
            dotted[match[1]] = match[2]
        elif words and not words[0].startswith("--"):
            dotted[match[1]] = words.pop(0)
        else:
            raise ConfigError(f"{word} needs a value.")
    return rest, dotted


def _add_options(parser: _Parser, cls: type, names: Iterable[str] = ()) -> None:
    options, helps = options_of(cls), option_help(cls)
    for name in names or options:
        default, text = options[name].default, helps[name]
        if name == "criterion":
            text += f" One of: {listed(CRITERIA)}."
        if cls is not Roles and type(default) in (int, float, str):
            text += f" Default: {default}."
        style: dict[str, Any] = {}
        if isinstance(default, bool):
            style["action"] = argparse.BooleanOptionalAction
        else:
            style["metavar"] = _SHOWN_AS.get(name, name.split("_")[-1].upper())
        if name in _MANY or (cls is not Settings and name in _SUITE_LISTS):
            style |= {"nargs": "+", "action": "extend"}
        parser.add_argument(f"--{name.replace('_', '-')}", help=text.replace("%", "%%"), **style)
        if "_" in name:
            parser.add_argument(f"--{name}", help=argparse.SUPPRESS, **style)


def _add_data(parser: _Parser, required: bool) -> None:
    text = "A CSV, TSV, ARFF, Parquet or xlsx file, or a folder or quoted glob of them."
    parser.add_argument("--data", metavar="FILE", required=required, help=text)
    parser.add_argument("--sheet", metavar="NAME", help="The sheet of a workbook.")
    text = "Of text files, such as cp1250 or gbk. UTF-8, UTF-16 and Windows-1252 need none."
    parser.add_argument("--encoding", metavar="NAME", help=text)


def _run(parser: _Parser) -> None:
    parser.usage = "%(prog)s (--benchmark NAME | --data FILE ...) --strategy NAME [options]"
    parser.epilog = (
        "A strategy's or benchmark's own options are --strategy.NAME VALUE and --benchmark.NAME "
        "VALUE. `lifelong-fair list faruli` shows those of faruli."
    )
    parser.add_argument("--benchmark", metavar="NAME", help="A name, module:Class or YAML file.")
    parser.add_argument("--strategy", metavar="NAME", help=_STRATEGY_HELP)
    parser.add_argument("--config", metavar="FILE", help="YAML with these keys. Flags override it.")
    _add_options(parser, Settings)
    parser.begin_section("your own data (all but --data also change a benchmark)")
    _add_data(parser, required=False)
    _add_options(parser, Roles)


def _grid(parser: _Parser) -> None:
    parser.epilog = (
        "sbatch's options are --slurm.NAME VALUE, as in --slurm.time MINUTES. "
        "Exits with 1 if a run failed."
    )
    text = f"{', '.join(sorted(packaged_suites()))}, or a YAML file of these flags."
    parser.add_argument("--suite", metavar="NAME", help=f"{text} Flags override it.")
    _add_options(parser, Suite)
    _add_options(parser, Execution, [name for name in options_of(Execution) if name != "slurm"])
    parser.begin_section("for every run")
    _add_options(parser, Settings, SHARED)


def _leaderboard(parser: _Parser) -> None:
    _grid(parser)
    parser.begin_section("the ranking")
    _add_options(parser, Publishing)


def _compare(parser: _Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="A leaderboard's or a grid's folder.")
    text = "A row's name. NAME@4 is the one that was run with --settings 4."
    parser.add_argument("a", metavar="A", help=text)
    parser.add_argument("b", metavar="B", help="The row to compare it with.")
    text = "A figure of leaderboard.csv. Default: frontier_area."
    parser.add_argument("--metric", metavar="NAME", help=text)
    _add_goal(parser)


def _paper(parser: _Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="A leaderboard's or a grid's folder.")
    _add_options(parser, PaperOptions)
    _add_goal(parser)


def _add_goal(parser: _Parser) -> None:
    for flag in ("--budget", "--criterion"):
        parser.add_argument(flag, help="Default: that of the folder's last ranking.")


def _pack(parser: _Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="A leaderboard's or a grid's folder.")
    parser.add_argument("strategy", metavar="STRATEGY", help="As it was given to --strategies.")
    parser.add_argument("--out", metavar="FILE", required=True, help="Ends in .json.xz.")
    text = f"The suite that it was run on. Default: {HEADLINE_SUITE}."
    parser.add_argument("--suite", metavar="NAME", help=text)
    _add_options(parser, Suite, ["part"])


def _verify(parser: _Parser) -> None:
    parser.epilog = "Exits with 1 if a check fails."
    parser.add_argument("entry", metavar="FILE", help="What `lifelong-fair pack` wrote.")
    _add_options(parser, Verification)


def _log(parser: _Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="A finished run's folder.")
    _add_options(parser, Settings, ("wandb", "logger"))


def _add_saved_run(parser: _Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="A finished run's folder, or an export's.")
    text = "Where its class is now, as file.py:Class."
    parser.add_argument("--strategy", metavar="CLASS", help=text)
    text = "Import the strategy or encoder that the run names, if it is not a registered plug-in."
    parser.add_argument("--trust-code", action="store_true", help=text)


def _add_new_rows(parser: _Parser) -> None:
    _add_saved_run(parser)
    _add_data(parser, required=True)
    parser.add_argument("--task-name", metavar="NAME", help="The task of all the rows.")
    _add_options(parser, Roles, ("id", "missing", "decimal", "date_order", "last_year"))
    text = "Take a column that looks to be in another unit, or is nearly all blank or unseen."
    parser.add_argument("--allow-drift", action="store_true", help=text)
    _add_options(parser, Roles, ["image_folder"])
    for kind in ("image", "text"):
        text = f"Where the run's frozen model of {kind}s is now."
        parser.add_argument(f"--{kind}-model", metavar="MODEL", help=text)


def _predict(parser: _Parser) -> None:
    _add_new_rows(parser)
    text = "A .csv, .tsv or .parquet file."
    parser.add_argument("--out", metavar="FILE", required=True, help=text)
    parser.add_argument("--representation", action="store_true", help="Add it, as z0, z1, ...")


def _learn(parser: _Parser) -> None:
    _add_new_rows(parser)
    parser.add_argument("--out", metavar="DIR", required=True, help="A folder for the new run.")
    parser.add_argument("--labelled", metavar="all", help="Train on the new task's labels too.")
    text = "The rows stand for the learned task of their name, though they are not recognised."
    parser.add_argument("--same-task", action="store_true", help=text)
    _add_options(parser, Roles, ["vouch"])
    _add_options(parser, Settings, ("all_rows", *HARDWARE, "threads", "probes", *UNRECORDED))


def _audit(parser: _Parser) -> None:
    _add_new_rows(parser)
    text = "A folder for audit.html and audit.csv."
    parser.add_argument("--out", metavar="DIR", required=True, help=text)
    text = "The label's value that people want. Default: the run's."
    parser.add_argument("--favourable", metavar="VALUE", help=text)
    _add_options(parser, Roles, ["vouch"])


def _export(parser: _Parser) -> None:
    _add_saved_run(parser)
    parser.add_argument(
        "--out", metavar="DIR", required=True, help="A folder for exported_model.pt."
    )
    text = "The run's rows, if it did not count how many people have each value."
    parser.add_argument("--data", metavar="FILE", help=text)


def _reproduce(parser: _Parser) -> None:
    parser.epilog = (
        "--strategy.NAME VALUE sets an option of faruli in every order, or of all the methods of "
        "biased-mnist."
    )
    parser.add_argument("study", metavar="STUDY", help=f"One of: {listed(STUDIES)}.")
    parser.add_argument("--out", metavar="DIR", required=True, help="The same command resumes it.")
    text = "For fair-mtl: quick (the default; minutes), or paper: the paper's own (days)."
    parser.add_argument("--grid", metavar="NAME", help=text)
    parser.add_argument("--repetitions", metavar="N", help="Default: 5; 30 with --grid paper.")
    text = "For faruli: take from the published records the runs that they hold."
    parser.add_argument("--published", action="store_true", help=text)
    text = "For faruli: also run oulad, rotated_digits and fairface, which stay out of the mean."
    parser.add_argument("--shifting", action="store_true", help=text)
    text = "Names or YAML benchmarks, instead of the paper's."
    parser.add_argument("--benchmarks", metavar="NAME", nargs="+", help=text)
    parser.add_argument("--seed", help="The first repetition's. Default: 0.")
    parser.add_argument("--workers", metavar="N", help="Processes. Default: one per core.")
    _add_options(parser, Settings, ("progress",))


def _check(parser: _Parser) -> None:
    parser.epilog = "Its options are --strategy.NAME VALUE. Exits with 1 if a check fails."
    parser.add_argument("strategy", metavar="STRATEGY", help=_STRATEGY_HELP)


def _list(parser: _Parser) -> None:
    text = "A strategy or benchmark; or strategies, benchmarks."
    parser.add_argument("name", nargs="?", help=text)
