"""The file: an uncompressed zip of `model.json` and one `.npy` for each array."""

import json
import math
import zipfile
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gputax.backend import memory
from gputax.output import staged
from gputax.saving.migration import from_version_1
from gputax.saving.models import ModelDecoder, ModelEncoder
from gputax.version import __version__

_FORMAT = "gputax model"
VERSION = 2
_INDEX = "model.json"


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted model to one file, which loads without a GPU and in every later release.

    The file holds only data, with no pickle. It is written whole or not at all.

    Parameters
    ----------
    model : fitted estimator or TableModel
        Any of gputax's estimators, or a model that `load` gave. No parameter may be a function.
    path : str or path-like
        The file to write. By custom its name ends in ".gputax".

    Raises
    ------
    ValueError
        If the model is not fitted, or its attributes were edited so that they no longer fit together.
    TypeError
        If the model holds something that is not data, such as a function.

    Examples
    --------
    >>> import gputax
    >>> model = gputax.PCA(n_components=1).fit([[0, 0], [1, 1], [2, 2]])
    >>> gputax.save(model, "pca.gputax")
    """
    with staged([Path(path)], []) as (draft,):
        write(model, draft)


def write(model: Any, path: Path) -> None:
    """As `save`, to a path that the caller has staged."""
    if not _is_fitted(model):
        raise ValueError(
            f"Only fitted gputax estimators can be saved, which this {type(model).__name__} is not."
        )
    encoder = ModelEncoder()
    tree = encoder.encode(model)
    try:
        ModelDecoder(encoder.arrays).decode(tree)
    except ValueError as error:  # its attributes were edited
        raise ValueError(f"This {type(model).__name__} would not load again: {error}.") from None
    index = {"format": _FORMAT, "version": VERSION, "written_by": __version__, **tree}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index, indent=1, allow_nan=False))
        for place, array in enumerate(encoder.arrays):
            with archive.open(f"{place}.npy", "w", force_zip64=array.nbytes > 1 << 30) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def load(path: str | PathLike[str]) -> Any:
    """Read a model that `save` or a command's `--save-model` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        The model file, from this release or any earlier one.

    Returns
    -------
    estimator or TableModel
        The fitted estimator. A command on a table saves a `TableModel`, which also holds the names of the
        columns and how they were prepared.

    Raises
    ------
    ValueError
        If the file is no model, is damaged, or comes from a newer release.

    Examples
    --------
    >>> import gputax
    >>> model = gputax.KMeans(n_clusters=2, init=[[0], [9]]).fit([[0], [1], [8], [9]])
    >>> gputax.save(model, "kmeans.gputax")
    >>> gputax.load("kmeans.gputax").predict([[2], [7]]).tolist()
    [0, 1]
    """
    if Path(path).exists() and not Path(path).is_file():
        raise ValueError(f"{path} is not a regular file.")
    with open(path, "rb") as file:
        size = Path(path).stat().st_size
        memory.require(2 * size, f"Loading {path}")
        # The first member's name; a cut file shows it too.
        starts_like_ours = _INDEX.encode() in file.read(64)
        try:
            archive = _open_archive(file, size)
            index = dict(json.loads(archive.read(_INDEX)))
        except Exception as error:  # whatever the bytes provoke
            raise (_damaged(path, error) if starts_like_ours else _foreign(path)) from None
        _check_format(path, index)
        try:
            return _read_model(archive, index)
        except Exception as error:
            raise _damaged(path, error) from None


def _foreign(path: object) -> ValueError:
    return ValueError(f"{path} is not a gputax model file.")


def _damaged(path: object, cause: object) -> ValueError:
    return ValueError(f"{path} is a truncated or damaged model file ({cause}).")


def _check_format(path: object, index: dict[str, Any]) -> None:
    if index.get("format") != _FORMAT:
        raise _foreign(path)
    if "version" not in index:
        raise _damaged(path, "it has no version")
    if index["version"] not in range(1, VERSION + 1):
        raise ValueError(
            f"{path} has format version {index['version']!r}, from gputax {index.get('written_by')}, but "
            f"this release reads up to version {VERSION}. Upgrade to a newer gputax."
        )


def _is_fitted(model: object) -> bool:
    return hasattr(getattr(model, "estimator", model), "backend_")


def _open_archive(file: BinaryIO, size: int) -> zipfile.ZipFile:
    """An archive whose members take no more memory than the file's `size`."""
    archive = zipfile.ZipFile(file)
    members = archive.infolist()
    if any(member.compress_type for member in members) or sum(member.file_size for member in members) > size:
        raise ValueError("its members are compressed or overlap")
    return archive


def _read_model(archive: zipfile.ZipFile, index: dict[str, Any]) -> Any:
    count = sum(name.endswith(".npy") for name in archive.namelist())
    arrays = [_read_array(archive, archive.getinfo(f"{place}.npy")) for place in range(count)]
    tree = from_version_1(index["model"], arrays) if index["version"] == 1 else {"model": index["model"]}
    model = ModelDecoder(arrays).decode(tree)
    if not _is_fitted(model):
        raise ValueError("it holds no fitted model")
    return model


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
            raise ValueError(f"{member.filename} is no array of numbers")
        file.seek(0)
        array = np.lib.format.read_array(file, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
