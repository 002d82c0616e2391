"""One image, from a file or from memory, as square RGB bytes."""

import hashlib
import math
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path
from typing import TypeAlias

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from lifelong_fair import limits
from lifelong_fair.errors import first_line

Bytes = NDArray[np.uint8]
Picture: TypeAlias = Path | bytes | np.ndarray | Image.Image
"""A file, its content, or an image that is decoded already."""
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")
_STRETCH = 256
ABSENT = "there is no such file"


class Unreadable(Exception):
    """`reasons` says why, by each picture's position."""

    def __init__(self, reasons: dict[int, str]) -> None:
        self.reasons = reasons


def digests(pictures: Sequence[Picture]) -> list[bytes]:
    """Of their content, so neither a file's name nor its place matters."""
    found = [b""] * len(pictures)
    _fill(found, _digest, pictures)
    return found


def decoded(pictures: Sequence[Picture], size: int) -> Bytes:
    """(pictures, 3, size, size). Each is stretched whole, so that no part of it is lost."""
    pixels = np.empty((len(pictures), 3, size, size), dtype=np.uint8)
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        _fill(pixels, lambda picture: _square(picture, size).transpose(2, 0, 1), pictures)
    return pixels


def faults(pictures: Sequence[Picture]) -> dict[int, str]:
    """Why each one that cannot be decoded cannot, by its position."""
    try:
        decoded(pictures, size=1)
    except Unreadable as error:
        return error.reasons
    return {}


def _fill(
    found: list[bytes] | Bytes, read: Callable[[Picture], object], pictures: Sequence[Picture]
) -> None:
    reasons: dict[int, str] = {}

    def read_from(start: int) -> None:
        for at in range(start, min(start + each, len(pictures))):
            try:
                found[at] = read(pictures[at])  # type: ignore[call-overload]
            except UnidentifiedImageError:
                reasons[at] = "it is no JPEG, PNG, WebP, BMP, GIF, TIFF or PPM image"
            # A decoder fails on damaged bytes in many ways.
            except Exception as error:
                reasons[at] = getattr(error, "strerror", None) or first_line(error).rstrip(".")

    # Decoding lets other threads work. For arrays they would only take turns.
    count = 1 if isinstance(pictures[0], np.ndarray) else cpu_count()
    # In short stretches, so that an interruption need not wait for all.
    each = min(_STRETCH, math.ceil(len(pictures) / count))
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(read_from, range(0, len(pictures), each)))
    if reasons:
        raise Unreadable(dict(sorted(reasons.items())))


def _content(file: Path) -> bytes:
    if not file.is_file():
        raise ValueError(ABSENT)
    if file.stat().st_size > limits.IMAGE_FILE_BYTES:
        raise ValueError(f"it is over the limit of {limits.IMAGE_FILE_BYTES:,} bytes")
    return file.read_bytes()


def _digest(picture: Picture) -> bytes:
    if isinstance(picture, Path | bytes):
        return hashlib.sha256(picture if isinstance(picture, bytes) else _content(picture)).digest()
    array = np.ascontiguousarray(
        _upright_rgb(picture) if isinstance(picture, Image.Image) else picture
    )
    return hashlib.sha256(repr(array.shape).encode() + array.tobytes()).digest()


def _square(picture: Picture, size: int) -> Bytes:
    if isinstance(picture, np.ndarray):
        if picture.dtype != np.uint8 or picture.shape[2:] not in ((), (3,), (4,)):
            raise ValueError("an array must be uint8, as (height, width) or (height, width, 3)")
        if picture.shape == (size, size, 3):
            return picture
        picture = Image.fromarray(picture)
    elif isinstance(picture, Path | bytes):
        content = picture if isinstance(picture, bytes) else _content(picture)
        picture = Image.open(BytesIO(content), formats=FORMATS)
    return np.asarray(_upright_rgb(picture).resize((size, size), Image.Resampling.BICUBIC))


def _upright_rgb(image: Image.Image) -> Image.Image:
    """As a viewer shows it: turned as its camera noted, and on white where it is transparent."""
    is_deep_pgm = (image.format, image.mode) == ("PPM", "I")
    image = ImageOps.exif_transpose(image)
    # Pillow would clip each of these at 255.
    if image.mode.startswith("I;16") or is_deep_pgm:
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("its 32-bit values have no set range, so save it as PNG")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
