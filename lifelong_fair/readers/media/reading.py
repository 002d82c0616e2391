"""Reads the columns of images and of texts, as vectors or as pixels."""

import hashlib
import json
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from lifelong_fair import limits
from lifelong_fair.errors import DataError, listed
from lifelong_fair.readers.cells import Cells
from lifelong_fair.readers.media import pictures
from lifelong_fair.readers.media.frozen_models import FrozenModel, ImageModel, TextModel
from lifelong_fair.readers.media.hub import ModelFiles
from lifelong_fair.readers.media.pictures import Spread, is_beyond, scale_for
from lifelong_fair.readers.media.vector_cache import embedded
from lifelong_fair.readers.sheet import fold, tidy
from lifelong_fair.readers.task_table import Medium

PIXELS_SIDE = 64
_SHOWN = 5
Reading = Mapping[str, Any]


def read_media(cells: Cells, has_features: bool, saved: Mapping[str, Reading]) -> dict[str, Medium]:
    """By column. New rows are read as `saved` says that their run's were."""
    roles, earlier = cells.roles, {fold(name): name for name in saved}
    names = [earlier.get(fold(n)) or cells.find(n) for n in roles.media_columns]
    for name in names:
        cells.require_everywhere(name, "The model needs it.")
    if not roles.pixels or roles.text:
        limits.require_at_most(len(cells), limits.EMBEDDED_ROWS, "Rows to embed", "Use fewer.")
    of_images, of_texts = (names[:1], names[1:]) if roles.image else ([], names)
    # What is quick to refuse comes before any model is loaded.
    texts = {name: _texts(cells, name) for name in sorted(of_texts, key=fold)}
    _note_empty(cells, texts, is_all_there_is=not (has_features or roles.image))
    media = {name: _images(cells, name, saved.get(name)) for name in of_images}
    if texts:
        model, reading = _model(TextModel, roles.text_model, saved.get(of_texts[0]))
        for name, column in texts.items():
            media[name] = _embedded_texts(cells, name, column, model, reading)
    return media


def _rows(cells: Cells, rows: Sequence[int] | np.ndarray) -> str:
    more = " and more" * (len(rows) > _SHOWN)
    return f"{len(rows):,} row(s): {listed(map(cells.where, rows[:_SHOWN]))}{more}"


def _texts(cells: Cells, name: str) -> list[str]:
    """NA and none are texts like any other, unless --missing names them."""
    texts = [tidy(cell) for cell in cells.raw(name).astype("str").fillna("")]
    return ["" if cells.missing and fold(text) in cells.missing else text for text in texts]


def _note_empty(cells: Cells, texts: Mapping[str, list[str]], is_all_there_is: bool) -> None:
    empty = {name: np.array([not text for text in column]) for name, column in texts.items()}
    if is_all_there_is and len(rows := np.flatnonzero(np.all(list(empty.values()), axis=0))):
        raise DataError(
            f"The text in {' and '.join(map(repr, texts))} is empty in {_rows(cells, rows)}. They "
            "have nothing else to predict from, so fill them in or remove them."
        )
    for name, is_empty in empty.items():
        if is_empty.all() and not cells.saved:
            raise DataError(f"The text column {name!r} is empty in every row.")
        if len(rows := np.flatnonzero(is_empty)):
            cells.note(
                f"Warning: the text in {name!r} is empty in {_rows(cells, rows)}. They are "
                "predicted from their other columns."
            )


def _embedded_texts(
    cells: Cells, name: str, texts: list[str], model: FrozenModel, reading: Reading
) -> Medium:
    keys = [hashlib.sha256(t.encode(errors="replace")).digest() if t else b"" for t in texts]
    distinct = {key: text for key, text in zip(keys, texts, strict=True) if text}
    # New rows may all lack one.
    vectors, was_cut = embedded(model, reading["digest"], distinct or {bytes(32): ""})
    medium = _medium(vectors, keys, distinct, reading)
    if len(rows := np.flatnonzero(was_cut[medium.codes] & (medium.codes >= 0))):
        cells.note(
            f"The model reads only the start of a long text, as that in {name!r} is in "
            f"{_rows(cells, rows)}. --text-model names another."
        )
    return medium


def _images(cells: Cells, name: str, saved: Reading | None) -> Medium:
    roles, size = cells.roles, cells.roles.image_size or PIXELS_SIDE
    if roles.pixels:
        what, way_out = "Bytes of pixels", "Lower --image-size, or leave out --pixels."
        limits.require_at_most(len(cells) * 3 * size**2, limits.PIXEL_BYTES, what, way_out)
    images = _pictures(cells, name)
    try:
        depth = _depth(cells, name, pictures.spreads(images), saved)
        scale = depth.get("scale")
        keys = pictures.digests(images, scale)
        distinct = dict(zip(keys, images, strict=True))
        if roles.pixels:
            pixels = pictures.decoded(list(distinct.values()), size, scale)
            return _medium(pixels, keys, distinct, {"size": size, **depth})
        options = {"size": roles.image_size, "scale": scale}
        model, reading = _model(ImageModel, roles.image_model, saved, **options)
        vectors = embedded(model, reading["digest"], distinct)[0]
        return _medium(vectors, keys, distinct, {**reading, **depth})
    except pictures.Unreadable as error:
        # All of them, and by row, so that one round of mending is enough.
        raise _unreadable(cells, name, images, pictures.faults(images) or error.reasons) from None


def _depth(
    cells: Cells, name: str, spreads: Sequence[Spread | None], saved: Reading | None
) -> Reading:
    """What a run keeps of its images' depth: any ``scale``, or ``bits`` if all of them had 8."""

    def refuse(rows: Sequence[int], fault: str) -> None:
        if rows:
            raise DataError(f"{name!r} has an image {fault}. That is so in {_rows(cells, rows)}.")

    deep = {row: spread for row, spread in enumerate(spreads) if spread}
    scale = scale_for(list(deep.values())) if deep else None
    if saved is None:
        depth: Reading = {"scale": scale} if scale else {} if deep else {"bits": 8}
    else:
        depth = {key: saved[key] for key in ("scale", "bits") if key in saved}
    if kept := depth.get("scale"):
        refuse(
            [row for row, spread in deep.items() if spread.has_lost_bits],
            "in 16-bit colour, of which only the top 8 bits can be read, and they would be nearly "
            "flat. Save the images in grey or with 8 bits, or give them as arrays",
        )
        refuse(
            [row for row in range(len(spreads)) if row not in deep],
            f"of 8 bits, and {'the run learned from' if saved else 'others are'} deeper ones, with "
            f"values from {kept[0]:g} to {kept[-1]:g}. Give them all in the same depth",
        )
        refuse(
            [row for row, spread in deep.items() if saved and is_beyond(spread, kept)],
            f"whose values are mostly outside the run's, {kept[0]:g} to {kept[-1]:g}, so that it "
            "would be flat. Give it in the run's units, or start a new run",
        )
    elif scale:
        # A run that kept the top bits of 16 may have had images as dim as these, but not flat ones.
        is_flat = 0 < scale[-1] - scale[0] < 256
        refuse(
            [row for row, one in deep.items() if "bits" in depth or is_flat or not one.is_16_bit],
            f"of over 8 bits, with values from {scale[0]:g} to {scale[-1]:g}, and the run has no "
            "scale for those. Give images like those it learned from, or start a new run",
        )
    return depth


def _pictures(cells: Cells, name: str) -> list[Any]:
    """A path is relative to --image-folder, or else to the file that holds it."""
    given = cells.roles.image_folder and Path(cells.roles.image_folder).expanduser()
    if given and not given.is_dir():
        raise DataError(f"--image-folder {given} is not a folder.")
    parts = zip(cells.sheets, cells.parts(name), strict=True)
    found = [_picture(cell, given or sheet.folder) for sheet, part in parts for cell in part]
    if blank := [row for row, picture in enumerate(found) if picture is None]:
        raise DataError(f"{name!r} names no image in {_rows(cells, blank)}. Remove or mend them.")
    return found


def _picture(cell: Any, folder: Path) -> pictures.Picture | None:
    if isinstance(cell, Mapping):  # As in the Parquet files of Hugging Face's datasets.
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, bytes | Image.Image) or np.ndim(cell):
        return cell if isinstance(cell, bytes | Image.Image) else np.asarray(cell)
    if pd.isna(cell) or not (text := str(cell).strip()):
        return None
    # A list may have been made on Windows, or on a Mac, which spells accents its own way.
    slashed = text.replace("\\", "/")
    for spelt in (text, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))):
        with suppress(OSError, RuntimeError):
            if (path := folder / Path(spelt).expanduser()).is_file():
                return path
    return folder / text


def _unreadable(cells: Cells, name: str, images: list[Any], reasons: dict[int, str]) -> DataError:
    def case(row: int) -> str:
        path = f"{str(images[row])[-200:]!r}: " if isinstance(images[row], Path) else ""
        return f"{cells.where(row)} ({path}{reasons[row]})"

    hint = " Paths start from the table's folder, or from --image-folder."
    return DataError(
        f"{len(reasons):,} image(s) of {name!r} cannot be read: "
        f"{listed(map(case, reasons), _SHOWN)}.{hint * (pictures.ABSENT in reasons.values())}"
    )


def _model(
    kind: type[FrozenModel], given: str | None, saved: Reading | None, **options: Any
) -> tuple[FrozenModel, Reading]:
    """The model, and what a saved run needs to find it again."""
    files = ModelFiles.find(given or (saved["model"] if saved else kind.default))
    model = kind(files, **options)
    digest = model.digest()
    if saved and digest != saved["digest"]:
        if files.digest() == saved["digest"]:
            raise DataError(
                f"When this run was made, {files.name} masked each image at random, so its scores "
                "are partly chance. Make the run again."
            )
        raise DataError(
            f"The files of {files.name} are not those that the run embedded its {kind.kind}s "
            f"with, which were {saved['model']}. Name their place with --{kind.kind}-model."
        )
    return model, {"model": files.name, "digest": digest, "size": model.size}


def _medium(
    values: np.ndarray, keys: list[bytes], distinct: Mapping[bytes, Any], reading: Reading
) -> Medium:
    places = {key: at for at, key in enumerate(distinct)}
    codes = np.array([places.get(key, -1) for key in keys])
    recipe = json.dumps([reading.get("digest"), reading["size"]]).encode()
    fingerprint = hashlib.sha256(recipe + b"\0".join(keys)).hexdigest()
    return Medium(values, codes, dict(reading), fingerprint)
