"""A suite's benchmarks and strategies, checked and named, and each strategy's settings."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from lifelong_fair.config import FROM_AVALANCHE, OWN_DATA, Choice, benchmark_config, strategy_config
from lifelong_fair.contract.strategy import Strategy
from lifelong_fair.data.loading import Loaded, load_benchmark
from lifelong_fair.engine.preparation import Method
from lifelong_fair.errors import ConfigError
from lifelong_fair.options import as_json, given_options


@dataclass(frozen=True)
class Candidate:
    """One setting of a strategy."""

    setting: dict[str, Any]
    choice: Choice
    method: Method


@dataclass(frozen=True)
class Entrant:
    """`unsearched` counts the settings of its ``search_space`` that it does not get."""

    title: str
    candidates: list[Candidate]
    unsearched: int

    @property
    def strategy(self) -> Strategy:
        return self.candidates[0].method.strategy


def entrant(given: object, most: int) -> Entrant:
    """`given` is what `run` takes. As a mapping it may also have a ``title`` and a ``search``."""
    if isinstance(given, Strategy):
        Method.of(Choice(given), 0)  # Refuses one that has been trained.
        given = {"name": type(given), **given_options(given)}
    choice = strategy_config({"strategy": _from_json(given)})
    fixed = dict(choice.options)
    title, search = fixed.pop("title", None), fixed.pop("search", None)
    method = Method.of(Choice(choice.what, fixed), 0)
    title = str(title or _title(method.name.rpartition(":")[2], fixed))
    space = {k: v for k, v in method.strategy.search_space.items() if k not in fixed}
    every = _combinations(title, space if search is None else search)
    if search is not None and len(every) > most:
        raise ConfigError(
            f"The search of {title} has {len(every)} settings, and each strategy gets {most}. "
            "Shorten it, or raise --settings."
        )
    if search is None and most == 1:
        every = [{}]  # Its defaults.
    spread = np.linspace(0, len(every) - 1, min(most, len(every))).round().astype(int)
    candidates = []
    for setting in (every[at] for at in spread):
        one = Choice(choice.what, fixed | setting)
        built = Method.of(one, 0)
        candidates.append(Candidate({key: built.options[key] for key in setting}, one, built))
    return Entrant(title, candidates, len(every) - len(candidates))


def benchmark(given: object) -> tuple[str, Choice, Loaded]:
    """Its title, how to load it, and its table."""
    choice = benchmark_config({"benchmark": _from_json(given)})[0]
    fixed = dict(choice.options)
    # Own data keeps its title, which its records carry too.
    is_own = choice.what in (OWN_DATA, FROM_AVALANCHE)
    title = fixed.get("title") if is_own else fixed.pop("title", None)
    choice = Choice(choice.what, fixed)
    data = load_benchmark(choice)
    options = {k: data.entry[k] for k in choice.options if k != "folder"}
    title = title or data.entry.get("title") or _title(data.title.rpartition(":")[2], options)
    return str(title), choice, data


def _from_json(given: object) -> object:
    if not (isinstance(given, str) and given.lstrip().startswith("{")):
        return given
    try:
        return json.loads(given)
    except ValueError as error:
        raise ConfigError(f"{given} is not valid JSON: {error}.") from None


def _title(name: str, options: Mapping[str, Any]) -> str:
    shown = ", ".join(f"{key}={as_json(value)}" for key, value in sorted(options.items()))
    return name.rpartition(".")[2] + (f"({shown})" if shown else "")


def _combinations(title: str, space: object) -> list[dict[str, Any]]:
    if not isinstance(space, Mapping) or not all(
        isinstance(values, list | tuple) and values for values in space.values()
    ):
        raise ConfigError(
            f"The search of {title} must give lists of values, as in fairness_weight: [1, 3]."
        )
    return [dict(zip(space, values, strict=True)) for values in product(*space.values())]
