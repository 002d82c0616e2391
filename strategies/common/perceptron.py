"""The network of the published Biased MNIST recipe, as an encoder for any strategy."""

from torch import nn

_WIDTH = 256


class _OverPixels(nn.Sequential):
    # The recipe's own figures for red, green and blue, by which `build_encoder` scales an image.
    pretrained_cfg = {"mean": (0.607, 0.591, 0.398), "std": (0.402, 0.408, 0.406)}


def perceptron(n_features: int | None = None) -> nn.Module:
    """Two hidden layers of 256 units. It takes an image's pixels with no convolutions first."""
    rest = nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()
    if n_features is None:
        return _OverPixels(nn.Flatten(), nn.LazyLinear(_WIDTH), *rest)
    return nn.Sequential(nn.Linear(n_features, _WIDTH), *rest)
