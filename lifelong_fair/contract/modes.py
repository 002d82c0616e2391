"""The parts of a module that were put in eval mode, and that ``train()`` would take out of it."""

from collections.abc import Iterator

from torch import nn


def parts_in_eval(module: nn.Module, path: str = "") -> Iterator[tuple[str, nn.Module]]:
    """The outermost, by path, among those to which the mode matters."""
    if module.training:
        for name, child in module.named_children():
            yield from parts_in_eval(child, f"{path}.{name}")
    elif any(map(_has_modes, module.modules())):
        yield path, module


def is_frozen(part: nn.Module) -> bool:
    """A whole network that can learn may be in eval mode only as it was loaded, or to score."""
    return _has_modes(part) or not any(one.requires_grad for one in part.parameters())


def is_thawed(part: nn.Module) -> bool:
    """Whether no override of ``train()`` has kept any of it in eval mode."""
    return all(layer.training for layer in part.modules() if _has_modes(layer))


def _has_modes(layer: nn.Module) -> bool:
    return any(word in type(layer).__name__ for word in ("BatchNorm", "Dropout"))
