"""An 8-bit image as its distinct colours. Clustering them, weighted by their counts, is exact and quick."""

from typing import Any, NamedTuple

import numpy as np

from gputax.backend.base import Backend
from gputax.backend.inputs import as_array
from gputax.backend.moments import Array
from gputax.backend.selection import Job, choose
from gputax.backend.table import delivered, device_of
from gputax.image.colour import to_lab

BYTES_PER_PIXEL = 32  # the most that a segmentation holds at once
_LEFT_OUT = 1 << 24  # the code after the last colour's


class Palette(NamedTuple):
    backend: Backend
    lab: Array  # a row per distinct colour
    counts: Array
    places: Array  # each pixel's row; one past the last for a pixel that is left out
    device: Any  # where the image is, if on a GPU

    @classmethod
    def of(cls, image: Any, mask: Any, backend: str) -> "Palette":
        pixels = _checked(image)
        height, width, bands = pixels.shape
        chosen = choose(backend, Job(height * width, 0, pixels.size), pixels)
        xp, device = chosen.xp, device_of(pixels)
        with chosen.active():
            chosen.require(BYTES_PER_PIXEL * height * width, f"Segmenting {width:,} x {height:,} pixels")
            pixels, kept = chosen.take(pixels, np.uint8), _kept(chosen, mask, (height, width))
            places = xp.empty((height, width), np.int32)
            present = xp.zeros(_LEFT_OUT + 1, bool)

            def encode(rows: slice) -> None:
                block, codes = pixels[rows], places[rows]
                codes[...] = block[..., 0]
                for band in (1, 2) if bands > 2 else (0, 0):
                    codes <<= 8
                    codes |= block[..., band]
                if bands in (2, 4):
                    xp.copyto(codes, _LEFT_OUT, where=block[..., -1] == 0)
                if kept is not None:
                    xp.copyto(codes, _LEFT_OUT, where=~kept[rows])
                present[codes] = True

            def look_up(rows: slice) -> None:
                places[rows] = row_of.take(places[rows])

            chosen.for_blocks(encode, height, width)
            if not len(colours := xp.flatnonzero(present[:_LEFT_OUT])):
                raise ValueError("Every pixel is masked or transparent.")
            row_of = xp.empty(_LEFT_OUT + 1, np.int32)
            row_of[colours], row_of[_LEFT_OUT] = xp.arange(len(colours)), len(colours)
            chosen.for_blocks(look_up, height, width)
            counts = xp.bincount(places.ravel())[: len(colours)]
            return cls(
                chosen, to_lab(xp, colours >> 16, colours >> 8 & 255, colours & 255), counts, places, device
            )

    def paint(self, per_colour: Array, left_out: float) -> Array:
        """Give each pixel its colour's value."""
        backend, (height, width), shape = self.backend, self.places.shape, per_colour.shape[1:]
        with backend.active():
            values = backend.xp.concatenate(
                [per_colour, backend.xp.full((1, *shape), left_out, per_colour.dtype)]
            )
            out = backend.empty((height, width, *shape), values.dtype, "The segmented image")

            def fill(rows: slice) -> None:
                out[rows] = values.take(self.places[rows], axis=0)

            backend.for_blocks(fill, height, out[0].size)
            return delivered(out, self.device)


def _checked(image: Any) -> Array:
    if getattr(image, "mode", "L") not in (
        "L",
        "LA",
        "RGB",
        "RGBA",
        "r",
        "r+",
        "w+",
        "c",
    ):  # Pillow's; a memmap's
        raise ValueError(f'The image is in mode {image.mode}. Use read_image, or image.convert("RGB").')
    pixels = as_array(image, "image")
    if pixels.dtype != np.uint8:
        raise ValueError(f"image must have 8-bit levels (uint8), not {pixels.dtype}.")
    if pixels.ndim not in (2, 3) or pixels.size == 0 or (pixels.ndim == 3 and pixels.shape[2] > 4):
        raise ValueError(
            f"image must be height x width, or height x width x 1 to 4 bands; its shape is {pixels.shape}."
        )
    return pixels[..., None] if pixels.ndim == 2 else pixels


def _kept(backend: Backend, mask: Any, shape: tuple[int, int]) -> Array:
    if mask is None:
        return None
    if (given := as_array(mask, "mask")).shape != shape:
        raise ValueError(f"mask must have shape {shape}, but its shape is {given.shape}.")
    return backend.take(given != 0, bool)
