"""The file: an uncompressed zip of `model.json` and one `.npy` for each array."""

import json
import math
import zipfile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import gputax
from gputax.backend import memory
from gputax.io.output import staged
from gputax.saving.values import decoded, encoded

FORMAT, VERSION = "gputax model", 1
_INDEX = "model.json"


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted estimator, or a model that `load` gave, to one file. It loads without a GPU."""
    with staged([Path(path)], []) as (draft,):
        write(model, draft)


def write(model: Any, path: Path) -> None:
    if not _is_fitted(model):
        raise ValueError(
            f"Only fitted gputax estimators can be saved, which this {type(model).__name__} is not."
        )
    arrays: list[np.ndarray] = []
    index = {"format": FORMAT, "version": VERSION, "written_by": gputax.__version__}
    text = json.dumps(index | {"model": encoded(model, arrays)}, indent=1)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_INDEX), text)
        for place, array in enumerate(arrays):
            with archive.open(f"{place}.npy", "w", force_zip64=array.nbytes > 1 << 30) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def load(path: str | PathLike[str]) -> Any:
    """The model in a file that `save` or `--save-model` wrote. No code from the file is run."""
    if Path(path).exists() and not Path(path).is_file():
        raise ValueError(f"{path} is not a regular file.")
    with open(path, "rb") as file:
        memory.require(2 * (size := Path(path).stat().st_size), f"Loading {path}")
        ours, index = _INDEX.encode() in file.read(64), {}
        try:
            archive = zipfile.ZipFile(file)
            members = archive.infolist()
            if any(each.compress_type for each in members) or sum(each.file_size for each in members) > size:
                raise ValueError("its members are compressed or overlap")
            index = dict(json.loads(archive.read(_INDEX)))
            if (ours := index.get("format") == FORMAT) and index["version"] == VERSION:
                unread = {
                    each.filename: each for each in members
                }  # each serves once, which bounds the memory
                model = decoded(index["model"], lambda place: _array(archive, unread.pop(f"{place}.npy")))
                if not _is_fitted(model):
                    raise ValueError("it holds no fitted model")
                return model
        except Exception as error:  # whatever the bytes provoke
            if ours:
                raise ValueError(f"{path} is a truncated or damaged model file ({error}).") from None
    if not ours:
        raise ValueError(f"{path} is not a gputax model file.")
    raise ValueError(
        f"{path} has format version {index['version']!r}, from gputax {index.get('written_by')}, but this "
        f"release reads up to version {VERSION}. Upgrade to a newer gputax."
    )


def _is_fitted(model: Any) -> bool:
    return hasattr(getattr(model, "estimator", model), "backend_")


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
            raise ValueError(f"{member.filename} is no array of numbers")
        file.seek(0)
        array = np.lib.format.read_array(file, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
