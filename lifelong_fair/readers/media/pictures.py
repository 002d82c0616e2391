"""One image, from a file or from memory, as square RGB bytes."""

import hashlib
import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from lifelong_fair import limits
from lifelong_fair.errors import first_line

Scale = Sequence[float]
"""The values that become 0 and 255, or those that become 0, 64, 191 and 255."""
_LEVELS = {2: (0, 255), 4: (0, 64, 191, 255)}
_ENOUGH = 1 / 4
_SLACK = 0.05
Bytes = NDArray[np.uint8]
Picture: TypeAlias = Path | bytes | np.ndarray | Image.Image
"""A file, its content, or an image that is decoded already."""
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")
_STRETCH = 256
ABSENT = "there is no such file"
_DEEP_COLOUR = re.compile(r"(RGB.?|LA|CMYK);16[BLN]|'RGB', 65535")


class Spread(NamedTuple):
    """One image's percentiles, from 0 to 100. Of 16-bit colour, Pillow gives the top 8 bits."""

    percentiles: NDArray[np.float64]
    is_16_bit: bool
    has_lost_bits: bool = False

    @classmethod
    def of(cls, values: np.ndarray) -> "Spread":
        found = np.percentile(values, np.arange(101), method="nearest")
        return cls(found.astype(float), values.dtype == np.uint16)


def scale_for(spreads: Sequence[Spread]) -> Scale | None:
    """None if the top 8 of 16 bits serve, as they do for a photograph."""
    stacked = np.stack([one.percentiles for one in spreads])
    least, most = float(stacked.min()), float(stacked.max())
    low, high = np.percentile(stacked[:, 1:-1], [1, 99], method="nearest").tolist()
    # Without a few stray pixels, unless they are all that there is to see.
    width = high - low or most - least
    if all(one.is_16_bit for one in spreads) and width >= _ENOUGH * 2**16:
        return None
    return [least, most] if width >= _ENOUGH * (most - least) else [least, low, high, most]


def is_beyond(spread: Spread, scale: Scale) -> bool:
    """Whether most of the image would be plain black or plain white."""
    slack = _SLACK * (scale[-1] - scale[0])
    return not scale[0] - slack <= spread.percentiles[50] <= scale[-1] + slack


def as_levels(values: np.ndarray, scale: Scale | None) -> NDArray[np.uint8]:
    if scale is None:
        return np.asarray(np.clip(values // 256, 0, 255), np.uint8)
    return np.asarray(np.interp(values, scale, _LEVELS[len(scale)]).round(), np.uint8)


class Unreadable(Exception):
    """`reasons` says why, by each picture's position."""

    def __init__(self, reasons: dict[int, str]) -> None:
        self.reasons = reasons


def spreads(pictures: Sequence[Picture]) -> list[Spread | None]:
    """None for an image of 8 bits, of whose file only the start is read."""
    found: list[Spread | None] = [None] * len(pictures)
    _fill(found, _spread, pictures)
    return found


def digests(pictures: Sequence[Picture], scale: Scale | None = None) -> list[bytes]:
    """Of their content and `scale`, so neither a file's name nor its place matters."""
    found = [b""] * len(pictures)
    _fill(found, lambda picture: _digest(picture, scale), pictures)
    return (
        [hashlib.sha256(key + repr(scale).encode()).digest() for key in found] if scale else found
    )


def decoded(pictures: Sequence[Picture], size: int, scale: Scale | None = None) -> Bytes:
    """(pictures, 3, size, size). Each is stretched whole, so that no part of it is lost."""
    pixels = np.empty((len(pictures), 3, size, size), dtype=np.uint8)
    _fill(pixels, lambda picture: _square(picture, size, scale).transpose(2, 0, 1), pictures)
    return pixels


def faults(pictures: Sequence[Picture]) -> dict[int, str]:
    """Why each one that cannot be decoded cannot, by its position."""
    try:
        decoded(pictures, size=1)
    except Unreadable as error:
        return error.reasons
    return {}


def _fill(
    found: list[Any] | Bytes, read: Callable[[Picture], object], pictures: Sequence[Picture]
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
    quiet = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
    with quiet, ThreadPoolExecutor(count) as threads:
        list(threads.map(read_from, range(0, len(pictures), each)))
    if reasons:
        raise Unreadable(dict(sorted(reasons.items())))


def _file(picture: Path | bytes) -> IO[bytes]:
    if isinstance(picture, bytes):
        return BytesIO(picture)
    if not picture.is_file():
        raise ValueError(ABSENT)
    if picture.stat().st_size > limits.IMAGE_FILE_BYTES:
        raise ValueError(f"it is over the limit of {limits.IMAGE_FILE_BYTES:,} bytes")
    return picture.open("rb")


@contextmanager
def _opened(picture: Picture) -> Iterator[np.ndarray | Image.Image]:
    if isinstance(picture, Path | bytes):
        with _file(picture) as file:
            yield Image.open(file, formats=FORMATS)
    else:
        yield picture


def _deep_values(image: np.ndarray | Image.Image) -> np.ndarray | None:
    """Those of an image of more than 8 bits, which Pillow would clip at 255."""
    if isinstance(image, np.ndarray):
        shapes = ((), (3,), (4,)) if image.dtype == np.uint8 else ((), (3,))
        if image.dtype.kind not in "uif" or image.ndim < 2 or image.shape[2:] not in shapes:
            raise ValueError("an array must hold numbers, as (height, width) or (height, width, 3)")
        values = image
    elif image.mode.startswith(("I", "F")):
        values = np.asarray(ImageOps.exif_transpose(image))
        if image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I"):
            values = values.astype(np.uint16)
    else:
        return None
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError("it holds NaN or infinity")
    return None if values.dtype == np.uint8 else values


def _spread(picture: Picture) -> Spread | None:
    with _opened(picture) as image:
        if _DEEP_COLOUR.search(str(getattr(image, "tile", ""))):
            top_bits = np.asarray(_upright_rgb(image, None), np.uint16) * 256
            return Spread.of(top_bits)._replace(has_lost_bits=True)
        values = _deep_values(image)
    return None if values is None else Spread.of(values)


def _is_plain_array(picture: Picture) -> TypeGuard[Bytes]:
    return isinstance(picture, np.ndarray) and picture.dtype == np.uint8


def _digest(picture: Picture, scale: Scale | None) -> bytes:
    if isinstance(picture, Path | bytes):
        with _file(picture) as file:
            return hashlib.sha256(file.read()).digest()
    array = np.ascontiguousarray(
        picture if _is_plain_array(picture) else _upright_rgb(picture, scale)
    )
    return hashlib.sha256(repr(array.shape).encode() + array.tobytes()).digest()


def _square(picture: Picture, size: int, scale: Scale | None) -> Bytes:
    if _is_plain_array(picture) and picture.shape == (size, size, 3):
        return picture
    with _opened(picture) as image:
        return np.asarray(_upright_rgb(image, scale).resize((size, size), Image.Resampling.BICUBIC))


def _upright_rgb(image: Any, scale: Scale | None) -> Image.Image:
    """As a viewer shows it: turned as its camera noted, and on white where it is transparent."""
    if (values := _deep_values(image)) is not None:
        image = as_levels(values, scale)
    shown = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    shown = ImageOps.exif_transpose(shown)
    if shown.has_transparency_data:
        shown = Image.alpha_composite(Image.new("RGBA", shown.size, "white"), shown.convert("RGBA"))
    return shown.convert("RGB")
