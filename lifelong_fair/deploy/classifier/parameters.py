"""The options of a strategy and of its scorer, under scikit-learn's nested names."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from sklearn.base import BaseEstimator, clone

from lifelong_fair.errors import ConfigError
from lifelong_fair.options import given_options
from lifelong_fair.strategy.base import Strategy


def _described(given: Any) -> dict[str, Any]:
    if isinstance(given, Strategy):
        return {"name": type(given), **given_options(given)}
    return dict(given) if isinstance(given, Mapping) else {"name": given}


def nested_parameters(options: Mapping[str, Any]) -> dict[str, Any]:
    """What is inside each of `options`, as ``option__inner``."""
    found: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(value, BaseEstimator):
            inner = value.get_params()
        elif isinstance(value, Strategy) or (isinstance(value, Mapping) and "name" in value):
            inner = {key: one for key, one in _described(value).items() if key != "name"}
            inner |= nested_parameters(inner)
        else:
            continue
        found |= {f"{name}__{key}": one for key, one in inner.items()}
    return found


def with_parameters(given: Any, parameters: Mapping[str, Any]) -> Any:
    """A changed copy of a strategy or scorer, in any of the forms that one is given in."""
    if isinstance(given, BaseEstimator):
        return clone(given).set_params(**parameters)
    options, nested = _described(given), defaultdict[str, dict[str, Any]](dict)
    for key, value in parameters.items():
        name, _, inner = key.partition("__")
        if inner:
            nested[name][inner] = value
        else:
            options[name] = value
    for name, inside in nested.items():
        if options.get(name) is None:
            raise ConfigError(f"{name}__{min(inside)} cannot be set, since no {name} was given.")
        options[name] = with_parameters(options[name], inside)
    return options
