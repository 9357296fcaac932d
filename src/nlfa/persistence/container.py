"""The model file: a zip of JSON metadata and plain arrays. docs/model-file.md describes it."""

import functools
import io
import json
import os
import zipfile
from typing import Any

import numpy as np

from nlfa import __version__
from nlfa.io import limits
from nlfa.io.atomic import replacing
from nlfa.persistence import v1, v2

FORMAT, VERSION = "nlfa", 3
METADATA = "metadata.json"
KINDS = "biuf"  # of arrays: booleans, integers and floating-point numbers
MOST_BYTES = 4 << 30
MOST_METADATA_BYTES = 64 << 20

Tree = dict[str, Any]


def write(path: str | os.PathLike[str], model: Tree) -> None:
    """Each array in `model` becomes a member named by its path of keys. The rest must suit JSON."""
    arrays: dict[str, np.ndarray] = {}
    model = _without_arrays(model, "", arrays)
    metadata = json.dumps({"format": FORMAT, "version": VERSION, "written_by": __version__, "model": model})
    _check_size(path, len(metadata), sum(array.nbytes + 256 for array in arrays.values()))
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(zipfile.ZipInfo(METADATA), metadata)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def read(path: str | os.PathLike[str]) -> Tree:
    """The model as this version would write it. Sizes are checked before anything is allocated."""
    with open(path, "rb") as file:
        try:
            return _read(path, zipfile.ZipFile(file), os.fstat(file.fileno()).st_size)
        except (ModelFileError, MemoryError):
            raise
        except Exception as error:  # zipfile, json and NumPy each fail in many ways on foreign bytes
            raise ModelFileError(f"{path} is not an nlfa model, or it is truncated or damaged.") from error


class ModelFileError(ValueError):
    """A file that cannot be used as a model."""


def _check_size(path: object, metadata: int, total: int) -> None:
    if metadata > MOST_METADATA_BYTES or total > MOST_BYTES:
        raise ModelFileError(
            f"{path} is too large: the limit on a model is 4 GiB, and 64 MiB on its metadata."
        )


def _read(path: object, archive: zipfile.ZipFile, size: int) -> Tree:
    members = archive.infolist()
    total = sum(member.file_size for member in members)
    _check_size(path, archive.getinfo(METADATA).file_size, total)
    metadata = json.loads(_stored(archive, METADATA))
    if metadata["format"] != FORMAT or metadata["version"] < 1:
        raise ValueError("foreign metadata")
    if metadata["version"] > VERSION:
        raise ModelFileError(
            f"{path} has format version {metadata['version']}, which is newer than the {VERSION} that "
            f"nlfa {__version__} reads. Upgrade nlfa."
        )
    if total > size:
        raise ValueError("members overlap")
    if 2 * total > limits.memory():
        raise ModelFileError(f"{path} is too large to load in this machine's memory.")
    names = [name for name in archive.namelist() if name != METADATA]
    arrays = {name.removesuffix(".npy"): _array(_stored(archive, name)) for name in names}
    if metadata["version"] == 1:
        return v2.converted(v1.converted(metadata["model"], arrays))
    for name, array in arrays.items():
        *sections, key = name.split("/")
        functools.reduce(dict.__getitem__, sections, metadata["model"])[key] = array
    return v2.converted(metadata["model"]) if metadata["version"] == 2 else metadata["model"]


def _without_arrays(tree: Tree, prefix: str, arrays: dict[str, np.ndarray]) -> Tree:
    """Moves the arrays into `arrays`."""
    rest = {}
    for key, value in tree.items():
        if isinstance(value, np.ndarray):
            arrays[prefix + key] = value
        else:
            rest[key] = (
                _without_arrays(value, f"{prefix}{key}/", arrays) if isinstance(value, dict) else value
            )
    return rest


def _stored(archive: zipfile.ZipFile, name: str) -> bytes:
    """Only uncompressed members are read, so memory use is bounded by the size of the file."""
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise ValueError("a member is compressed")
    return archive.read(name)


def _array(content: bytes) -> np.ndarray:
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, fortran, kind = np.lib.format.read_array_header_1_0(stream)
    if kind.kind not in KINDS:
        raise ValueError("not a plain array")
    # The layout is kept, because the last bits of a matrix product depend on it.
    array = np.frombuffer(content, kind, offset=stream.tell()).reshape(shape, order="F" if fortran else "C")
    return array.astype(kind.newbyteorder("="))
