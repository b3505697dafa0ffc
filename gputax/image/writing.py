"""The files that a segmentation gives."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image

from gputax.image.filters import edges
from gputax.image.raster import Raster
from gputax.image.segmentation import Segmentation

MOST_LABELS = 65535  # a 16-bit file keeps one more value for pixels that were left out
_OUTLINE = 255, 230, 0
Writer = Callable[[Path], object]


def stems_of(paths: list[Path]) -> list[str]:
    """Each file's stem. Those that share one get their suffix, then their folders, and last a number."""
    stems = [path.stem for path in paths]
    for depth in range(1, 5):
        counts = Counter(map(str.casefold, stems))
        for place, path in enumerate(paths):
            if counts[stems[place].casefold()] > 1:
                stems[place] = (
                    "_".join(path.absolute().parts[1:][-depth:]) if depth < 4 else f"{path.name}.{place + 1}"
                )
    return stems


def writers(
    found: Segmentation, image: Raster, extras: list[str], memberships: str | None
) -> dict[str, Writer]:
    """By the ending of the file's name."""
    labels = found.labels.astype(
        np.uint8 if len(found.centers) < 256 else np.uint16
    )  # -1 wraps to the greatest
    middle = (len(labels) // 2,) * (labels.ndim == 3)  # a volume shows its middle slice
    files = _stored("labels", labels, False)
    files["preview.png"] = lambda path: _preview(path, labels[middle], found.model.colors_)
    if "boundaries" in extras:
        files["boundaries.png"] = lambda path: _png(
            path, _outlined(image._replace(values=image.values[middle]), labels[middle])
        )
    if "quantized" in extras:
        files |= _stored("quantized", (levels := found.quantized()), levels.ndim > labels.ndim)
    if memberships:
        shares = found.memberships.astype(np.float32, copy=False)
        files[f"memberships.{memberships}"] = lambda path: (_npy if memberships == "npy" else _tiff_of_bands)(
            path, shares
        )
    return files


def _stored(name: str, values: np.ndarray, has_bands: bool) -> dict[str, Writer]:
    """PNG where that holds the values, else TIFF."""
    if (
        values.ndim - has_bands == 2
        and values.dtype in (np.uint8, np.uint16)
        and values.shape[2:] in ((), (3,))
    ):
        return {f"{name}.png": lambda path: _png(path, values)}
    return {f"{name}.tif": lambda path: (_tiff_of_bands if has_bands else _tiff)(path, values)}


def _png(path: Path, values: np.ndarray) -> None:
    path.write_bytes(
        imagecodecs.png_encode(np.ascontiguousarray(values), level=1, filter=imagecodecs.PNG.FILTER.NONE)
    )


def _tiff(path: Path, values: np.ndarray, **layout: Any) -> None:
    import tifffile

    axes = "ZYXS"[4 - values.ndim - (not layout) :][: values.ndim]
    tifffile.imwrite(
        path,
        values,
        photometric="minisblack",
        compression="zlib",
        compressionargs={"level": 1},
        metadata={"axes": axes},
        **layout,
    )


def _tiff_of_bands(path: Path, values: np.ndarray) -> None:
    _tiff(path, values, planarconfig="contig") if values.shape[-1] > 1 else _tiff(path, values[..., 0])


def _npy(path: Path, values: np.ndarray) -> None:
    with path.open("wb") as file:
        np.save(file, values)


def _preview(path: Path, labels: np.ndarray, colours: np.ndarray) -> None:
    """Each segment in its centre's colour; pixels that were left out are transparent."""
    table = np.pad(np.pad(colours, ((0, 0), (0, 1)), constant_values=255), ((0, 1), (0, 0)))
    labels = np.minimum(labels, len(colours))
    if len(table) > 256:
        return _png(path, table[labels])
    image = Image.fromarray(labels)
    image.putpalette(table.tobytes(), "RGBA")
    image.save(path, "PNG", compress_level=1)


def _outlined(image: Raster, labels: np.ndarray) -> np.ndarray:
    """The image in 8 bits, with the segments' outlines."""
    bands = image.values.shape[-1]
    shown = image.values[..., [0, 1, 2] if bands > 2 else [0, 0, 0]]
    if shown.dtype != np.uint8:
        sample = shown[labels != np.iinfo(labels.dtype).max][:: labels.size // 100_000 + 1]
        low, high = np.quantile(sample.astype(float), [0.001, 0.999]) if len(sample) else (0, 1)
        shown = (
            np.nan_to_num((shown - np.float32(low)) * np.float32(255 / (high - low or 1)))
            .clip(0, 255)
            .astype(np.uint8)
        )
    shown[edges(labels)] = _OUTLINE
    return shown
