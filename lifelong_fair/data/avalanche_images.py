"""The images of a user's Avalanche benchmark, as the bytes that ``--pixels`` reads."""

from typing import Any

import numpy as np
import pandas as pd

from lifelong_fair.errors import DataError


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
    """Undoes the scaling of the column of images, and gives the roles that read it as pixels."""
    images = list(frame["image"])
    if any(image.dtype != np.uint8 for image in images):
        low = np.min([image.min(axis=(0, 1)) for image in images], axis=0).astype(float)
        span = np.max([image.max(axis=(0, 1)) for image in images], axis=0) - low
        if not np.isfinite(span).all():
            raise DataError("An image of the Avalanche benchmark holds NaN or infinity.")
        scaled = ((image - low) * (255 / np.where(span, span, 1)) for image in images)
        frame["image"] = pd.Series((one.round().astype(np.uint8) for one in scaled), dtype=object)
        notices.append(
            "Each channel of the images is held in 256 levels, from its least to its most. So give "
            "predict plain 8-bit images, without your normalisation."
        )
    side = max(max(image.shape[:2]) for image in images)
    if any(image.shape[:2] != (side, side) for image in images):
        notices.append(f"The images are stretched to {side} x {side}.")
    return {"image": "image", "pixels": True, "image_size": side}
