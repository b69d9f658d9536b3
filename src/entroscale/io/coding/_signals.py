"""The blocks of an image or a sound as samples."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from entroscale._core.messages import Message, Parameter
from entroscale._core.typing import Array
from entroscale._core.warnings import warn_caller
from entroscale.io.coding._coded import Transformer, write_coded_media
from entroscale.io.media._files import read_media
from entroscale.io.media._media import Media, media_kind
from entroscale.radial import MultivariateT, dither_like, spread_sample
from entroscale.signals import Blocks, image_blocks, sound_blocks

_MOST_BLOCKS_FITTED = 1 << 17
_MOST_VALUES_IN_BLOCK = 4096
_BLOCKS_PER_VALUE = 4  # With fewer, a fitted shape is mostly noise.


@dataclass(frozen=True)
class SignalSamples:
    """An image or a sound, of which each block is a sample."""

    media: Media
    blocks: Blocks

    @classmethod
    def read(cls, path: Path, block: int | None, model: Transformer | None) -> Self:
        """Read a file and cut it into blocks: of side `block`, or the model's, or the usual."""
        kind = media_kind(path)
        cut, n_axes = (image_blocks, 2) if kind == "image" else (sound_blocks, 1)
        if model is not None:
            dim = model.n_features_in_
            block = block or max(round(dim ** (1 / n_axes)), 2)
            if block**n_axes != dim:
                fault = (
                    f"the model has {dim} columns, but a block of this {kind} has {block**n_axes} "
                    "values: fit a model to a file of the same kind, with the same "
                )
                raise ValueError(Message(fault, Parameter("block")))
        if block is not None and block**n_axes > _MOST_VALUES_IN_BLOCK:
            raise ValueError(f"a block may hold at most {_MOST_VALUES_IN_BLOCK:,} values")
        media = read_media(path)
        return cls(media, cut(media.values) if block is None else cut(media.values, block))

    def training_rows(self) -> Array:
        """Give whole blocks that are not flat, dithered by one step, less their means."""
        chosen = spread_sample(np.flatnonzero(self.blocks.informative()), _MOST_BLOCKS_FITTED)
        if len(chosen) < (needed := _BLOCKS_PER_VALUE * self.blocks.rows.shape[1]):
            fault = (
                f"the {self.media.kind} has {len(chosen):,} whole blocks that are not flat, and a "
                f"fit needs {needed:,}: try a smaller "
            )
            raise ValueError(Message(fault, Parameter("block")))
        rows = dither_like(self.blocks.rows[chosen], self.media.values)
        rows -= rows.mean(axis=1, keepdims=True)
        return rows

    def fit(self, transformer: Transformer) -> Array:
        """Fit the transformer, and give the rows of the fit."""
        rows = self.training_rows()
        transformer.fit(rows)
        return rows

    def fit_for_coding(self, transformer: Transformer) -> int | None:
        """Fit the transformer, and give the number of blocks of the fit.

        If the blocks support no shape, it warns, stops the transformer whitening and gives None.
        """
        try:
            return len(self.fit(transformer))
        except ValueError as error:
            warn_caller(Message("The blocks are not whitened, because ", error, "."), UserWarning)
        rows = self.blocks.rows
        try:
            model = MultivariateT.fit_isotropic(rows[rows.any(axis=1)], tied=False)
        except ValueError:  # Every block is flat.
            model = MultivariateT(np.zeros(rows.shape[1]), 1.0, math.inf)
        transformer.whiten = False
        transformer.use_model(model)
        return None

    def write_normalized(self, path: Path, transformer: Transformer) -> None:
        """Write a coded `.npz`, from which each sample comes back exactly."""
        write_coded_media(path, self.media, self.blocks, transformer)
