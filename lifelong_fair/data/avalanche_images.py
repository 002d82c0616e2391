"""The images of a user's Avalanche benchmark, as the bytes that ``--pixels`` reads."""

from typing import Any

import numpy as np
import pandas as pd

from lifelong_fair.errors import DataError

_OFF_A_LEVEL = 0.25


def channels_last(image: np.ndarray) -> np.ndarray:
    """As (height, width, 3), from torch's order of axes or Pillow's."""
    if image.ndim == 3 and image.shape[0] in (1, 3):
        image = np.moveaxis(image, 0, -1)
    # Pillow gives a grey image as bytes. A matrix of floats may as well be a time series.
    image = np.atleast_3d(image) if image.ndim == 2 and image.dtype == np.uint8 else image
    if (
        image.shape[2:] not in ((1,), (3,))
        or min(image.shape[:2]) < 4
        or image.dtype.kind not in "uif"
    ):
        raise DataError(
            "Each row must be a vector of features, or an image of 4 x 4 or more with an axis for "
            "one channel or three. For texts, give a table and text=."
        )
    return np.broadcast_to(image, (*image.shape[:2], 3))


def as_bytes(frame: pd.DataFrame, notices: list[str]) -> dict[str, Any]:
    """Undoes any scaling of 8-bit images, and gives the roles that read the column as pixels."""
    images = list(frame["image"])
    if any(image.dtype != np.uint8 for image in images) and (plain := _unscaled(images)):
        frame["image"] = pd.Series(plain, dtype=object)
        notices.append(
            "The images are 8-bit ones that were scaled. So give predict plain 8-bit images, "
            "without your normalisation."
        )
    side = max(max(image.shape[:2]) for image in images)
    if any(image.shape[:2] != (side, side) for image in images):
        notices.append(f"The images are stretched to {side} x {side}.")
    return {"image": "image", "pixels": True, "image_size": side}


def _unscaled(images: list[np.ndarray]) -> list[np.ndarray]:
    """Empty unless each channel lies on 256 levels. Other images are read as they are."""
    low = np.min([image.min(axis=(0, 1)) for image in images], axis=0).astype(float)
    span = np.max([image.max(axis=(0, 1)) for image in images], axis=0) - low
    if not np.isfinite(span).all():
        raise DataError("An image of the Avalanche benchmark holds NaN or infinity.")
    plain = []
    for image in images:
        levels = (image - low) * (255 / np.where(span, span, 1))
        plain.append(levels.round().astype(np.uint8))
        if np.abs(levels - plain[-1]).max() > _OFF_A_LEVEL:
            return []
    return plain
