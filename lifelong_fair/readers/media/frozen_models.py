"""Pretrained networks that give a vector for each image or text. They load on first use."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from joblib import cpu_count
from torch import Tensor, nn

from lifelong_fair.errors import DataError, listed
from lifelong_fair.readers.media import pictures
from lifelong_fair.readers.media.device import chosen_device
from lifelong_fair.readers.media.hub import ModelFiles
from lifelong_fair.readers.media.pictures import Scale

Embedded = tuple[np.ndarray, np.ndarray]
"""A vector for each item, and whether the model read only its start."""
_USUAL_SIDE = 224
_ROUNDING = 1e-4


class FrozenModel(ABC):
    """Subclasses say how a network is loaded and called.

    Attributes
    ----------
    size : int or None
        The side that images are given at.
    """

    default: ClassVar[str]
    kind: ClassVar[str]
    batch_size: ClassVar[int]

    def __init__(self, files: ModelFiles, size: int | None = None) -> None:
        self.files, self.size, self._is_steady = files, size, False

    @cached_property
    def device(self) -> torch.device:
        return chosen_device()

    def digest(self) -> str:
        """Of all that decides an item's vector, but `size`."""
        return self.files.digest()

    @cached_property
    def _network(self) -> Any:
        # Loading draws weights that it then overwrites.
        with torch.random.fork_rng([]):
            return self._load().float().eval().to(self.device)

    def __call__(self, items: Sequence[Any]) -> Embedded:
        batch = self._prepared(items)
        with self.files.loading(f"a model of {self.kind}s"), _frozen_on_all_cores():
            vectors, was_cut = self._embed(batch)
            if not self._is_steady and vectors.isfinite().all():
                self._require_steady(batch[:1])
        if not vectors.isfinite().all():
            raise DataError(f"The model {self.files.name} gave NaN or infinity.")
        return vectors.float().cpu().numpy(), np.array(was_cut, dtype=bool)

    def _require_steady(self, item: Any) -> None:
        first, second = (self._embed(item)[0] for _ in range(2))
        if (first - second).abs().max() > _ROUNDING * first.abs().max():
            raise DataError(
                f"The model {self.files.name} gives another vector each time for the same "
                f"{self.kind}. Name another with --{self.kind}-model."
            )
        self._is_steady = True

    def _prepared(self, items: Sequence[Any]) -> Any:
        return list(items)

    @abstractmethod
    def _load(self) -> Any: ...

    @abstractmethod
    def _embed(self, batch: Any) -> tuple[Tensor, list[bool]]: ...


class TextModel(FrozenModel):
    """Of sentence-transformers, or any encoder of transformers, whose tokens are averaged."""

    default, kind, batch_size = "sentence-transformers/all-MiniLM-L6-v2", "text", 64

    def _load(self) -> Any:
        with _quiet_transformers():
            from sentence_transformers import SentenceTransformer

            return SentenceTransformer(str(self.files.folder), device="cpu", local_files_only=True)

    def _embed(self, batch: list[str]) -> tuple[Tensor, list[bool]]:
        network, most = self._network, self._network.max_seq_length
        if not most:
            raise ValueError("it has no tokenizer")
        tokens = network.tokenizer(batch, truncation=True, max_length=most + 1)["input_ids"]
        options = {"convert_to_tensor": True, "show_progress_bar": False}
        vectors = network.encode(batch, batch_size=len(batch), device=self.device, **options)
        return vectors, [len(one) > most for one in tokens]


class ImageModel(FrozenModel):
    """Of timm or transformers, without its classifier."""

    default, kind, batch_size = "timm/resnet18.a1_in1k", "image", 32

    def __init__(
        self, files: ModelFiles, size: int | None = None, scale: Scale | None = None
    ) -> None:
        self._of_timm, self._scale = files.settings().get("pretrained_cfg"), scale
        self._masks = files.settings().get("model_type") == "vit_mae"
        # A model of images and texts keeps both its processors in one file.
        shared = files.settings("processor_config.json").get("image_processor", {})
        processor = files.settings("preprocessor_config.json") or shared
        stated = self._of_timm or {name: processor.get(f"image_{name}") for name in ("mean", "std")}
        if not (stated.get("mean") and stated.get("std")):
            raise DataError(f"{files.name} is not a model of images, of timm or transformers.")
        self._mean, self._std = (torch.tensor(stated[n]).view(-1, 1, 1) for n in ("mean", "std"))
        super().__init__(files, size or stated.get("input_size", [_side_of(processor)])[-1])

    def digest(self) -> str:
        # Caches and runs hold vectors of masked images under the digest of the files alone.
        digest = self.files.digest()
        return hashlib.sha256(f"{digest} unmasked".encode()).hexdigest() if self._masks else digest

    def _load(self) -> Any:
        if self._of_timm:
            return timm_model(self.files)
        from transformers import AutoModel

        options = {"output_loading_info": True, **({"mask_ratio": 0.0} if self._masks else {})}
        with _quiet_transformers():
            network, found = AutoModel.from_pretrained(self.files.folder, **options)
        # They would be random. The pooler, which a classifier's files lack, is not used.
        if absent := [name for name in found["missing_keys"] if "pooler" not in name]:
            raise DataError(f"The model {self.files.name} lacks weights: {listed(absent, 3)}.")
        return getattr(network, "vision_model", network)

    def _prepared(self, items: Sequence[pictures.Picture]) -> Tensor:
        return torch.from_numpy(pictures.decoded(items, self.size or _USUAL_SIDE, self._scale))

    def _embed(self, batch: Tensor) -> tuple[Tensor, list[bool]]:
        mean, std, images = (part.to(self.device) for part in (self._mean, self._std, batch))
        options = {}
        if self._masks:  # It shuffles its patches by this.
            patches = self._network.embeddings.patch_embeddings.num_patches
            options["noise"] = torch.arange(patches, device=self.device).expand(len(batch), -1)
        vectors = self._network((images / 255 - mean) / std, **options)
        if not self._of_timm:
            states = vectors.last_hidden_state
            vectors = states.mean((2, 3)) if states.ndim == 4 else states.mean(1)
        return vectors, [False] * len(batch)


def timm_model(files: ModelFiles) -> nn.Module:
    """With its pretrained weights, and without its classifier."""
    import timm

    with files.loading("a model of timm"):
        network: nn.Module = timm.create_model(f"local-dir:{files.folder}", True, num_classes=0)
    return network


def _side_of(processor: dict[str, Any]) -> int:
    size = processor.get("crop_size") or processor.get("size") or _USUAL_SIDE
    return int(min(size.values()) if isinstance(size, dict) else size)


@contextmanager
def _frozen_on_all_cores() -> Iterator[None]:
    """A run's one thread is for training. TF32 would round a GPU's vectors far from a CPU's."""
    cudnn = torch.backends.cudnn
    with ExitStack() as undo, torch.no_grad(), cudnn.flags(cudnn.enabled, allow_tf32=False):
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        if "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(cpu_count())
        yield


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    from transformers.utils import logging

    # Part of it prints as it is imported.
    with ExitStack() as undo, redirect_stdout(None):
        undo.callback(logging.set_verbosity, logging.get_verbosity())
        if logging.is_progress_bar_enabled():
            undo.callback(logging.enable_progress_bar)
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        yield
