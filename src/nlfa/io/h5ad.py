"""Read an AnnData file in batches of rows, and write a copy of one with further arrays in its `obsm`."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from nlfa.io import limits
from nlfa.io.names import name_key, repeated
from nlfa.io.options import TableError, quoted
from nlfa.io.source import Kind, Source

ROW_NAMES = "obs_names"


def is_h5ad(path: Path) -> bool:
    return path.suffix.lower() == ".h5ad"


def read_h5ad(path: Path) -> Source:
    """The rows' names, the columns of `obs` as annotations, and then those of `X`."""
    with _opened(path) as (file, read):
        if "X" not in file:
            raise TableError("it has no matrix X.")
        shape = tuple(map(int, file["X"].attrs["shape"] if "shape" in file["X"].attrs else file["X"].shape))
        if len(shape) != 2:
            raise TableError("it is empty.")
        limits.check_shape(*shape)
        obs, variables = read(file["obs"]), [str(name).strip() for name in read(file["var"]).index]
        if shape != (len(obs), len(variables)):
            raise TableError("its X does not have the rows of its obs and the columns of its var.")
        matrix = _sparse(file["X"], read)
        if (file["X"] if matrix is None else matrix).dtype.kind not in "biuf":
            raise TableError("its X does not hold real numbers.")
    if twice := repeated(variables):
        raise TableError(f"its var_names repeat {quoted(twice)}. Call var_names_make_unique() on it.")
    notes, kinds = _annotations(obs, variables)
    step = limits.batch_rows(len(notes) + len(variables))

    def batches() -> Iterator[list[pa.Array]]:
        with _opened(path) as (file, _):
            for start in range(0, shape[0], step):
                rows = slice(start, start + step)
                block = file["X"][rows] if matrix is None else matrix[rows].toarray()
                block = np.ascontiguousarray(block.T, np.float32 if block.dtype == np.float32 else float)
                numbers = [pa.array(column, from_pandas=True) for column in block]
                yield [cells[rows] for cells in notes.values()] + numbers

    kinds |= dict.fromkeys(variables, "number")
    return Source([*notes, *variables], shape[0], batches, kinds=kinds, annotations=tuple(notes))


def write_copy(original: Path, path: Path, arrays: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Copies the file byte for byte, and adds the arrays to `obsm`. Returns the key that each was given.

    What is there already stays, so a key that is taken gets a number.
    """
    import h5py

    shutil.copyfile(original, path)
    with h5py.File(path, "r+") as file:
        if "obsm" not in file:
            file.create_group("obsm").attrs.update({"encoding-type": "dict", "encoding-version": "0.1.0"})
        obsm, keys, number = file["obsm"], {key: key for key in arrays}, 1
        while any(key in obsm for key in keys.values()):
            number += 1
            keys = {key: f"{key}_{number}" for key in arrays}
        for key, array in arrays.items():
            added = obsm.create_dataset(keys[key], data=array)
            added.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    return keys


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Callable[[Any], Any]]]:
    try:
        import h5py
        from anndata.io import read_elem
    except ImportError:
        raise TableError("reading it takes an extra: pip install 'nlfa[anndata]'.") from None
    path.open("rb").close()  # the system's own words for a file that is absent or closed to us
    try:
        with h5py.File(path, "r") as file:
            if not all(isinstance(file.get(name), h5py.Group) for name in ("obs", "var")):
                raise TableError("it is no AnnData file, or one from before AnnData 0.7. Write it again.")
            yield file, read_elem
    except (OSError, KeyError) as error:
        raise TableError(f"it is not a readable AnnData file ({error}).") from None


def _sparse(stored: Any, read: Callable[[Any], Any]) -> sparse.csr_array | None:
    """A sparse matrix is held as it is stored. A dense one stays in its file."""
    if hasattr(stored, "dtype"):
        return None
    limits.check_memory(2 * (stored["data"].nbytes + stored["indices"].nbytes))
    matrix = read(stored)
    try:
        matrix.check_format(full_check=True)  # SciPy's loops trust the indices
    except ValueError as error:
        raise TableError(f"its sparse matrix is damaged ({error}).") from None
    return sparse.csr_array(matrix)


def _annotations(obs: pd.DataFrame, variables: list[str]) -> tuple[dict[str, pa.Array], dict[str, Kind]]:
    """The rows' names and the columns of `obs`, under names that no variable has."""
    taken, notes, kinds = set(map(name_key, variables)), dict[str, pa.Array](), dict[str, Kind]()
    for label, cells in [(ROW_NAMES, obs.index.to_series()), *obs.items()]:
        name = str(label).strip()
        while not name or name_key(name) in taken:
            name += "_obs"
        taken.add(name_key(name))
        if not notes:
            kinds[name] = "id"
        elif isinstance(cells.dtype, pd.CategoricalDtype):
            kinds[name] = "category"
        notes[name] = pa.array(cells.to_numpy(object), from_pandas=True)
        if pa.types.is_null(notes[name].type):
            notes[name] = notes[name].cast(pa.string())
    return notes, kinds
