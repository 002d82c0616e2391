"""``lifelong-fair verify``: whether an entry can stand on the board."""

from pathlib import Path
from typing import Any

from lifelong_fair.boards.entries.file import PackedEntry
from lifelong_fair.boards.entries.options import Verification
from lifelong_fair.boards.entries.record_checks import Demands, unserved_benchmarks
from lifelong_fair.boards.entries.reruns import RERUN_CHECK, SOURCE_CHECK, rerun
from lifelong_fair.boards.grid.suite import packaged_suites
from lifelong_fair.checks.contract import Outcome
from lifelong_fair.errors import ConfigError, RecordError, first_line, listed
from lifelong_fair.options import instantiate
from lifelong_fair.store.possible import MALFORMED


def verify(entry: str | Path, **options: Any) -> list[Outcome]:
    """Check an entry's protocol, data and seeds; with ``trust_code``, also re-run a sample.

    `options` are the flags of ``lifelong-fair verify``, of which ``out`` is required. The entry's
    source is written to ``out/source``, and is imported only with ``trust_code=True``.
    """
    asked, path = instantiate(Verification, options), Path(entry).expanduser()
    packed, out = PackedEntry.read(path), asked.out.expanduser().absolute()
    demands = Demands.of(asked.suite or _packaged(packed.suite), packed.part, out)
    try:
        outcomes = demands.outcomes(packed)
    except MALFORMED as error:
        raise RecordError(f"{path} is damaged: {first_line(error)}.") from error
    packed.write_source(source := out / "source")
    title = packed.strategy.get("title")
    what = f"{title!r} on {asked.suite or packed.suite}" + f" ({packed.part})" * bool(packed.part)
    outcomes.insert(0, Outcome(f"a readable entry: {what}", "passed"))
    if unserved := sorted(unserved_benchmarks(packed.archive)):
        outcomes.append(Outcome(f"it says that it cannot run on {listed(unserved)}", "refused"))
    if any(outcome.failed for outcome in outcomes):
        why = "An earlier check failed."
    elif asked.trust_code:
        return [*outcomes, *rerun(packed, demands, asked, source)]
    else:
        why = f"That runs the entry's code. Read {source}, and then add --trust-code."
    return [*outcomes, Outcome(SOURCE_CHECK, "skipped"), Outcome(RERUN_CHECK, "skipped", why)]


def _packaged(name: str) -> Path:
    """Never a file that an entry names: a suite can import code."""
    if not (path := packaged_suites().get(name)):
        raise ConfigError(
            f"The entry was run on {name!r}, which is not a packaged suite. Give it with --suite."
        )
    return path
