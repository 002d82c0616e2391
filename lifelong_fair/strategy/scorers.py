"""An option that takes another model: how it is built, and how a record names it."""

import inspect
from collections.abc import Mapping
from functools import cache, partial
from typing import Annotated, Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.discovery import all_estimators
from sklearn.utils.validation import check_is_fitted
from torch import nn

from lifelong_fair.errors import ConfigError, first_line, unknown
from lifelong_fair.importing import import_object
from lifelong_fair.options import NamesCode, Option, as_json, given_options, options_of
from lifelong_fair.registry import create, find_class, name_of, registered
from lifelong_fair.strategy.base import Strategy
from lifelong_fair.strategy.state import detached_copy

_AS_FLAG = Option("scorer", dict[str, Any], None)


def build_scorer(given: Any) -> Any:
    """What an option of the type `Scorer` stands for, made afresh. None gives None.

    That is a strategy that is yet to be built, an unfitted scikit-learn estimator, a module, or a
    function from the number of features to a module.
    """
    if given is None:
        return None
    name, options = _named(given)
    found = _found(name)
    if _is_a(found, Strategy):
        return create("strategy", Strategy, found, options)[1]
    if _is_a(found, BaseEstimator):
        name, options = _named(_described(given))
        return _estimator_from({"name": name, **options})
    if not callable(found) or (options and isinstance(found, nn.Module)):
        raise ConfigError(
            "The scorer must be a strategy, a scikit-learn classifier or a module, "
            f"not {given!r:.80}."
        )
    return detached_copy(found) if isinstance(found, nn.Module) else partial(found, **options)


def _described(given: Any) -> Any:
    """By name and options where it can be, so that a record holds it and a folder rebuilds it."""
    name, options = _named(given)
    if isinstance(name, Strategy):
        options = given_options(name)
        name = type(name)
    if _is_a(name, Strategy) and name_of("strategy", name) in registered("strategy"):
        name = name_of("strategy", name)
    if _is_a(name, BaseEstimator):
        name, options = _named(_description_of(name) | options)
    return {"name": name, **_description_of(options)} if options else name


def _is_installed(given: Any) -> bool:
    """Whether it names only registered strategies and scikit-learn's own classes."""
    name, options = _named(given)
    if not (isinstance(name, str) and name in registered("strategy")):
        return _names_known_estimators({"name": name, **options})
    known = options_of(find_class("strategy", name))
    return all(known[key].is_safe(value) for key, value in options.items() if key in known)


Scorer = Annotated[Any, NamesCode(_is_installed, _described)]
"""The type of an option that takes a strategy, a scikit-learn estimator or a module.

It is given as a name, an import path, an object, or ``{"name": ..., option: value}``.
"""


def _named(given: Any) -> tuple[Any, dict[str, Any]]:
    if isinstance(given, str) and given.lstrip().startswith("{"):
        given = _AS_FLAG.parse(given, "--strategy.scorer")
    if not isinstance(given, Mapping):
        return given, {}
    if "name" not in given:
        raise ConfigError('A scorer with options needs its name too, as in {"name": "faruli"}.')
    return given["name"], {key: value for key, value in given.items() if key != "name"}


def _found(name: Any) -> Any:
    if not isinstance(name, str):
        return name
    if name in registered("strategy"):
        return find_class("strategy", name)
    if ":" in name:
        return import_object(name)
    if name not in _known_estimators():
        raise ConfigError(unknown("scorer", name, [*registered("strategy"), *_known_estimators()]))
    return _known_estimators()[name]


def _is_a(value: Any, cls: type) -> bool:
    return isinstance(value, cls) or (isinstance(value, type) and issubclass(value, cls))


@cache
def _known_estimators() -> dict[str, type]:
    """scikit-learn's own, by name."""
    return dict(all_estimators())


def _description_of(value: Any) -> Any:
    """`value`, with every estimator in it as {"name": ..., parameter: value}."""
    if isinstance(value, type) and issubclass(value, BaseEstimator):
        is_known = _known_estimators().get(value.__name__) is value
        return {"name": value.__name__ if is_known else value}
    if isinstance(value, BaseEstimator):
        defaults = inspect.signature(type(value)).parameters
        changed = {
            name: given
            for name, given in value.get_params(deep=False).items()
            if name not in defaults or repr(given) != repr(defaults[name].default)
        }
        _require_unfitted(value)
        return _description_of(type(value)) | _description_of(changed)
    if isinstance(value, Mapping):
        return {key: _description_of(item) for key, item in value.items()}
    return type(value)(map(_description_of, value)) if type(value) in (list, tuple) else value


def _require_unfitted(estimator: BaseEstimator) -> None:
    try:
        # One that needs no fit passes for fitted, and has learned nothing.
        if any(name.endswith("_") for name in vars(estimator)):
            check_is_fitted(estimator)
            raise ConfigError(
                f"The {type(estimator).__name__} has been fitted, and that would be lost: a scorer "
                "is trained on the encoded rows. Give sklearn.clone(it)."
            )
    except NotFittedError:
        return


def _estimator_from(value: Any) -> Any:
    """The inverse of `_description_of`."""
    if type(value) in (list, tuple):
        return type(value)(map(_estimator_from, value))
    if not isinstance(value, Mapping):
        return value
    # JSON has made text of the classes in a class_weight.
    items: dict[Any, Any] = {
        int(k) if str(k).isdecimal() else k: _estimator_from(v) for k, v in value.items()
    }
    if (name := items.pop("name", None)) is None:
        return items
    if isinstance(name, str) and ":" not in name and name not in _known_estimators():
        raise ConfigError(unknown("scikit-learn estimator", name, _known_estimators()))
    cls = _known_estimators().get(name) or (import_object(name) if isinstance(name, str) else name)
    try:
        for key, parameter in inspect.signature(cls).parameters.items():
            # JSON has made lists of tuples.
            if isinstance(parameter.default, tuple) and isinstance(items.get(key), list):
                items[key] = tuple(items[key])
        return cls(**items)
    except TypeError as error:
        raise ConfigError(
            f"The scorer {as_json(name)} cannot be made: {first_line(error)}."
        ) from None


def _names_known_estimators(value: Any) -> bool:
    """Whether `_estimator_from` would import nothing."""
    if isinstance(value, Mapping):
        is_known = "name" not in value or str(value["name"]) in _known_estimators()
        return is_known and all(map(_names_known_estimators, value.values()))
    return not isinstance(value, list | tuple) or all(map(_names_known_estimators, value))
