"""Builds any of Avalanche's strategies and plugins around a strategy's layers, or says why not."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

from avalanche.models import FeatureExtractorModel, NCMClassifier, SCRModel, TrainEvalModel
from avalanche.training.plugins.cope import L2Normalization
from torch import nn

from lifelong_fair import ConfigError, Schema

_REFUSED = {
    "it trains a network of its own kind, and the adapter gives it an encoder and a head": (
        *("AR1", "ExpertGateStrategy", "LearningToPrompt", "PNNStrategy"),
        *("PackNet", "PackNetPlugin"),
    ),
    "it learns to reconstruct rows, and predicts no label": ("AETraining", "VAETraining"),
    "it takes all tasks at once. Cumulative trains on all tasks so far": ("JointTraining",),
    "Avalanche has replaced it by Naive": ("OnlineNaive",),
    "it needs a validation stream, which a strategy never sees": ("EarlyStoppingPlugin",),
    "it predicts by a rule of its own, which a saved model could not hold": (
        *("BiC", "BiCPlugin", "CoPE", "CoPEPlugin"),
        *("CurrentDataFeCAMUpdate", "FeCAMOracle", "MemoryFeCAMUpdate"),
    ),
}
_NEAREST_MEAN = {"CurrentDataNCMUpdate", "MemoryNCMUpdate", "NCMOracle"}


def _names(codes: Iterable[Any]) -> list[str]:
    """Those that Avalanche has for these classes or functions, and for their bases."""
    owners = (owner for code in codes for owner in getattr(code, "__mro__", [code]))
    return [one.__name__ for one in owners if one.__module__.startswith("avalanche.")]


def refuse_unserved(codes: Iterable[Any]) -> None:
    for name in _names(codes):
        for why in (why for why, names in _REFUSED.items() if name in names):
            raise ConfigError(f"Avalanche's {name} cannot run here: {why}.")


def assembled(
    template: Any,
    arguments: Mapping[str, Any],
    plugins: Sequence[Any],
    schema: Schema,
    common: Mapping[str, Any],
) -> Any:
    """Each constructor gets its own arguments, and whatever it names of the model and the data."""
    template = _imported(template)
    pairs = (one if isinstance(one, list | tuple) else (one, {}) for one in plugins)
    plugins = [(_imported(plugin), own) for plugin, own in pairs]
    codes = [template, *(plugin for plugin, _ in plugins)]
    refuse_unserved(codes)
    names, network = set(_names(codes)), common["model"]
    model = _model_for(names, network)
    known = {
        "feature_extractor": network.feature_extractor,
        "classifier": network.classifier,
        "last_layer_name": "1",
        "cwr_layer_name": "1",
        "input_size": [schema.n_features],
        "num_classes": schema.n_classes,
        "eval_mb_size": common["train_mb_size"],
        "buffer_transform": None,
        "fixed_memory": True,
        "model": model,
    }
    made = [_made(plugin, known, {}, own, "--strategy.plugins") for plugin, own in plugins]
    if made := [*arguments.get("plugins", ()), *made]:
        arguments = {**arguments, "plugins": made}
    common = {**common, "model": model}
    if "StreamingLDA" in names:
        del common["model"], common["optimizer"], known["model"]
        known["slda_model"] = network.feature_extractor
        known["input_size"] = network.classifier.in_features
    return _made(template, known, common, arguments, "--strategy.arguments")


def _imported(code: Any) -> Any:
    return resolve_name(code) if isinstance(code, str) else code


def _model_for(names: set[str], network: Any) -> Any:
    encoder, head = network.feature_extractor, network.classifier
    if "SCR" in names:
        width = head.in_features
        layers = nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), L2Normalization()
        return SCRModel(feature_extractor=encoder, projection=nn.Sequential(*layers))
    if names & _NEAREST_MEAN:
        return TrainEvalModel(encoder, head, NCMClassifier())
    if "FeatureDistillationPlugin" in names:
        return FeatureExtractorModel(encoder, head)
    return network


def _made(
    code: Any,
    known: Mapping[str, Any],
    common: Mapping[str, Any],
    own: Mapping[str, Any],
    flag: str,
) -> Any:
    named, takes_any = _parameters(code)
    if "generator_strategy" in named and "generator_strategy" not in own:
        raise ConfigError(
            f"{code.__name__} needs a generator_strategy that can make these rows. Give it one, "
            "from Python."
        )
    supplied = {name: value for name, value in known.items() if name in named}
    supplied |= {name: value for name, value in common.items() if takes_any or name in named}
    try:
        return code(**supplied | dict(own))
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"{str(error).rstrip('.')}. Give its arguments as JSON, with {flag}."
        ) from error


def _parameters(code: Any) -> tuple[set[str], bool]:
    """Their names, following ``**kwargs`` into its bases, and whether it takes any others."""
    named: set[str] = set()
    for function in (
        [vars(c).get("__init__") for c in code.__mro__] if inspect.isclass(code) else [code]
    ):
        if function is not None:
            parameters = inspect.signature(function).parameters
            named |= parameters.keys()
            if not any(one.kind is one.VAR_KEYWORD for one in parameters.values()):
                return named, False
    return named, True
