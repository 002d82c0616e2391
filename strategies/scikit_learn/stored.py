"""A fitted estimator as bytes, in skops' format, which loads without running the file's code."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import lru_cache
from typing import Any
from zipfile import ZIP_DEFLATED

import numpy as np

from lifelong_fair import EXPORT_GRID, RecordError, StrategyError

# skops distrusts these only because their indices go unchecked, so they are checked here.
_TREE = "sklearn.tree._tree.Tree"
_BOOSTED_TREE = "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"
# skops knows estimators, and not the plain Python helpers that common ones hold.
_TRUSTED = (
    _TREE,
    _BOOSTED_TREE,
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.utils._bunch.Bunch",
)
# These hand rows to their trees, which do not check their width again.
_ENSEMBLES = ("sklearn.ensemble._gb.", "sklearn.ensemble._forest.")
# Where scikit-learn's neighbours, kernel machines and kernel maps keep training rows, and its
# ensembles a prediction for each.
_ROWS = {
    *("_fit_X", "X_", "X_fit_", "X_train_", "component_indices_", "support_vectors_"),
    *("oob_decision_function_", "oob_prediction_"),
    # Its transformers keep single rows' values in these.
    *("data_min_", "data_max_", "max_abs_", "quantiles_", "categories_", "bin_edges_", "bsplines_"),
}


def to_bytes(estimator: Any, trusted: tuple[str, ...]) -> np.ndarray:
    from skops import io  # It takes seconds, and most corrections never need it.

    data = io.dumps(estimator, compression=ZIP_DEFLATED)
    if others := set(io.get_untrusted_types(data=data)) - {*_TRUSTED, *trusted}:
        raise StrategyError(
            f"{type(estimator).__name__} holds {', '.join(sorted(others))}, which skops does not "
            "vouch for, so it could not be loaded safely. Choose another scorer."
        )
    return np.frombuffer(data, np.uint8).copy()


@lru_cache(maxsize=16)
def from_bytes(data: bytes, n_features: int, trusted: tuple[str, ...]) -> Any:
    from skops import io

    try:
        estimator = io.loads(data, trusted=[*_TRUSTED, *trusted])
        is_sound = all(_is_sound(*tree) for tree in _trees(estimator, n_features, set()))
    except Exception as error:
        raise RecordError(f"The saved scorer is damaged or not to be trusted: {error}") from error
    if not is_sound:
        raise RecordError("The saved scorer is damaged: one of its trees points outside itself.")
    return estimator


def holder_of_rows(estimator: Any) -> str | None:
    """The class of a part of it that holds training rows, if any does."""
    holders = (one for one in _all_parts(estimator) if _ROWS & getattr(one, "__dict__", {}).keys())
    return next((type(one).__name__ for one in holders), None)


def with_coarse_bins(estimator: Any) -> Any:
    """A copy. Boosted trees cut a varied column at its quantiles, which are rows' own values."""

    def coarse(edges: np.ndarray) -> Any:
        return (np.floor(edges * EXPORT_GRID) + 0.5) / EXPORT_GRID

    estimator = deepcopy(estimator)
    for boosted in [one for one in _all_parts(estimator) if hasattr(one, "_bin_mapper")]:
        for column, edges in enumerate(boosted._bin_mapper.bin_thresholds_):
            # Rows' values are float32, as at most about half of the points between them are.
            if (edges == edges.astype(np.float32)).sum() > 0.8 * len(edges):
                edges[:] = coarse(edges)
                for nodes in (tree.nodes for trees in boosted._predictors for tree in trees):
                    own = nodes["feature_idx"] == column
                    nodes["num_threshold"][own] = coarse(nodes["num_threshold"][own])
    return estimator


def _all_parts(estimator: Any) -> Iterator[Any]:
    waiting, seen = [estimator], set()
    while waiting:
        if id(value := waiting.pop()) not in seen:
            seen.add(id(value))
            yield value
            waiting += _parts(value)


def _trees(
    value: Any, n_features: int, seen: set[object], is_fixed: bool = False
) -> Iterator[tuple[Any, ...]]:
    """Each one's children, split features, leaves, and the number of features that it is given."""
    kind = f"{type(value).__module__}.{type(value).__qualname__}"
    if kind == _TREE:
        left = value.children_left
        yield left, value.children_right, value.feature, left == -1, n_features
    elif kind == _BOOSTED_TREE:
        nodes = value.nodes
        sets = nodes["bitset_idx"][nodes["is_categorical"] > 0]
        width = n_features if (sets < len(value.raw_left_cat_bitsets)).all() else 0
        yield nodes["left"], nodes["right"], nodes["feature_idx"], nodes["is_leaf"] > 0, width
    elif (id(value), n_features) not in seen:
        seen.add((id(value), n_features))
        if not is_fixed:
            n_features = getattr(value, "__dict__", {}).get("n_features_in_", n_features)
        for part in _parts(value):
            yield from _trees(part, n_features, seen, is_fixed or kind.startswith(_ENSEMBLES))


def _parts(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return list(value.flat) if value.dtype == object else []
    if isinstance(value, Mapping | list | tuple):
        return list(value.values() if isinstance(value, Mapping) else value)
    return [] if isinstance(value, type) else list(getattr(value, "__dict__", {}).values())


def _is_sound(left: Any, right: Any, feature: Any, is_leaf: Any, n_features: int) -> bool:
    """A split's children come after it, so every path ends at a leaf."""
    own = np.arange(len(left))
    inside = (own < left) & (left < len(own)) & (own < right) & (right < len(own))
    return bool(len(own) and (is_leaf | inside & (feature >= 0) & (feature < n_features)).all())
