"""An estimator as plain values: its name and the parameters that differ from its defaults."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.discovery import all_estimators
from sklearn.utils.validation import check_is_fitted

from lifelong_fair import ConfigError
from lifelong_fair.errors import first_line, unknown
from lifelong_fair.importing import import_object
from lifelong_fair.options import as_json


@cache
def known_estimators() -> dict[str, type]:
    """scikit-learn's own, by name."""
    return dict(all_estimators())


def description_of(value: Any) -> Any:
    """`value`, with every estimator in it as {"name": ..., parameter: value}."""
    if isinstance(value, type) and issubclass(value, BaseEstimator):
        is_known = known_estimators().get(value.__name__) is value
        return {"name": value.__name__ if is_known else value}
    if isinstance(value, BaseEstimator):
        defaults = inspect.signature(type(value)).parameters
        changed = {
            name: given
            for name, given in value.get_params(deep=False).items()
            if name not in defaults or repr(given) != repr(defaults[name].default)
        }
        _require_unfitted(value)
        return description_of(type(value)) | description_of(changed)
    if isinstance(value, Mapping):
        return {key: description_of(item) for key, item in value.items()}
    return type(value)(map(description_of, value)) if type(value) in (list, tuple) else value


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


def estimator_from(value: Any) -> Any:
    """The inverse of `description_of`."""
    if type(value) in (list, tuple):
        return type(value)(map(estimator_from, value))
    if not isinstance(value, Mapping):
        return value
    # JSON has made text of the classes in a class_weight.
    items: dict[Any, Any] = {
        int(k) if str(k).isdecimal() else k: estimator_from(v) for k, v in value.items()
    }
    if (name := items.pop("name", None)) is None:
        return items
    if isinstance(name, str) and ":" not in name and name not in known_estimators():
        raise ConfigError(unknown("scikit-learn estimator", name, known_estimators()))
    cls = known_estimators().get(name) or (import_object(name) if isinstance(name, str) else name)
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


def names_known_estimators(value: Any) -> bool:
    """Whether `estimator_from` would import nothing."""
    if isinstance(value, Mapping):
        is_known = "name" not in value or str(value["name"]) in known_estimators()
        return is_known and all(map(names_known_estimators, value.values()))
    return not isinstance(value, list | tuple) or all(map(names_known_estimators, value))
