"""What may be given as a correction's scorer, and how a record names it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from sklearn.base import BaseEstimator
from torch import Tensor, nn

from lifelong_fair import ConfigError, Needs, Strategy
from lifelong_fair.errors import unknown
from lifelong_fair.importing import import_object
from lifelong_fair.options import NamesCode, Option, given_options, options_of
from lifelong_fair.registry import create, find_class, name_of, registered
from lifelong_fair.strategy.state import detached_copy

from ..scikit_learn.estimators import description_of, known_estimators, names_known_estimators
from ..scikit_learn.strategy import ScikitLearn

_AS_FLAG = Option("scorer", dict[str, Any], None)


def _named(given: Any) -> tuple[Any, dict[str, Any]]:
    if isinstance(given, str) and given.lstrip().startswith("{"):
        given = _AS_FLAG.parse(given, "--strategy.scorer")
    if not isinstance(given, Mapping):
        return given, {}
    if "name" not in given:
        raise ConfigError('A scorer with options needs its name too, as in {"name": "faruli"}.')
    return given["name"], {key: value for key, value in given.items() if key != "name"}


def _is_installed(given: Any) -> bool:
    """Whether it names only registered strategies and scikit-learn's own classes."""
    name, options = _named(given)
    if not (isinstance(name, str) and name in registered("strategy")):
        return names_known_estimators({"name": name, **options})
    known = options_of(find_class("strategy", name))
    return all(known[key].is_safe(value) for key, value in options.items() if key in known)


Scorer = Annotated[Any, NamesCode(_is_installed)]


def _found(name: Any) -> Any:
    if not isinstance(name, str):
        return name
    if name in registered("strategy"):
        return find_class("strategy", name)
    if ":" in name:
        return import_object(name)
    if name not in known_estimators():
        raise ConfigError(unknown("scorer", name, [*registered("strategy"), *known_estimators()]))
    return known_estimators()[name]


def _is_a(value: Any, cls: type) -> bool:
    return isinstance(value, cls) or (isinstance(value, type) and issubclass(value, cls))


def scorer_from(given: Any) -> Strategy | nn.Module | Callable[..., nn.Module] | None:
    """A strategy, a module, or a function from the number of features to a module."""
    if given is None:
        return None
    name, options = _named(given)
    found = _found(name)
    if _is_a(found, Strategy):
        return create("strategy", Strategy, found, options)[1]
    if _is_a(found, BaseEstimator):
        name, options = _named(described(given))
        return ScikitLearn({"name": name, **options})
    if not callable(found) or (options and isinstance(found, nn.Module)):
        raise ConfigError(
            "The scorer must be a strategy, a scikit-learn classifier or a module, "
            f"not {given!r:.80}."
        )
    return detached_copy(found) if isinstance(found, nn.Module) else partial(found, **options)


def described(given: Any) -> Any:
    """By name and options where it can be, so that a record holds it and a folder rebuilds it."""
    name, options = _named(given)
    if isinstance(name, Strategy):
        options = given_options(name)
        name = type(name)
    if _is_a(name, Strategy) and name_of("strategy", name) in registered("strategy"):
        name = name_of("strategy", name)
    if _is_a(name, BaseEstimator):
        name, options = _named(description_of(name) | options)
    return {"name": name, **description_of(options)} if options else name


class _InColumns(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.module(x)
        return logits.view(len(x), -1)


def as_logits(scorer: nn.Module | Callable[..., nn.Module]) -> Any:
    """As an encoder, whose features are the scorer's logits."""
    if isinstance(scorer, nn.Module):
        return _InColumns(scorer)
    return lambda n_features: _InColumns(scorer(n_features))


def needs_over(own: Needs, scorer: Strategy) -> Needs:
    """A correction's, with those of its scorer added."""
    theirs = scorer.needs
    if theirs.offline or theirs.task_at_prediction or theirs.group_at_prediction:
        raise ConfigError(
            f"{name_of('strategy', type(scorer))} cannot be a scorer, which must meet tasks "
            "in turn and predict from x alone."
        )
    limits = [one.max_groups for one in (own, theirs) if one.max_groups is not None]
    return replace(
        own,
        later_labels="required" if theirs.later_labels == "required" else own.later_labels,
        targets=tuple(target for target in own.targets if target in theirs.targets),
        max_groups=min(limits, default=None),
        # Its states may hold rows, which nothing may upload.
        weights=(
            *(n for n in own.weights if n != "scorers"),
            *(f"inner.{n}" for n in theirs.weights),
        ),
        **{n: getattr(own, n) and getattr(theirs, n) for n in ("ddp", "resumable", "pixels")},
        **{
            n: max(getattr(own, n), getattr(theirs, n))
            for n in ("min_task_groups", "min_task_rows")
        },
    )
