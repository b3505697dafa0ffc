"""Image files."""

from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from gputax.backend import memory
from gputax.image.palette import BYTES_PER_PIXEL

MOST_LABELS = 65535  # a 16-bit file keeps one more value for pixels that were left out


def read_image(path: str | PathLike[str]) -> np.ndarray:
    """An 8-bit image as a viewer shows it: upright, as grey or RGB, with alpha last if it has any."""
    with open(path, "rb") as file:
        try:
            image = Image.open(file)
            _check_header(image, path)
            ImageOps.exif_transpose(image, in_place=True)
            mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
            return np.array(image if image.mode == mode else image.convert(mode))
        except UnidentifiedImageError:
            raise ValueError(f"{path} is not an image in a known format.") from None
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError(f"{path} cannot be read: {error}") from None


def _check_header(image: Image.Image, path: str | PathLike[str]) -> None:
    # Pillow would cut 16-bit colour to 8 bits; only the decoder's layout shows it.
    layouts = str([tile[3] for tile in getattr(image, "tile", [])])
    if image.mode[0] in "IF" or (image.format != "BMP" and ";16" in layouts):
        raise ValueError(f"{path} has more than 8 bits a band; only 8-bit images are read.")
    if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:  # MPO: a JPEG with previews attached
        raise ValueError(f"{path} holds several frames; only single images are read.")
    memory.require(
        BYTES_PER_PIXEL * image.width * image.height, f"{path} ({image.width:,} x {image.height:,})"
    )


def write_labels(path: Path, labels: np.ndarray, n_segments: int) -> None:
    """A grey PNG whose levels are the labels. -1 wraps round to the greatest level."""
    Image.fromarray(labels.astype(np.uint8 if n_segments < 256 else np.uint16)).save(
        path, "PNG", compress_level=1
    )


def write_preview(path: Path, labels: np.ndarray, colours: np.ndarray) -> None:
    """Each segment in its mean colour; pixels that were left out are transparent."""
    table = np.pad(np.pad(colours, ((0, 0), (0, 1)), constant_values=255), ((0, 1), (0, 0)))
    if len(table) > 256:
        image = Image.fromarray(table[labels])
    else:
        image = Image.fromarray(np.minimum(labels.astype(np.uint8), len(colours)))
        image.putpalette(table.tobytes(), "RGBA")
    image.save(path, "PNG", compress_level=1)
