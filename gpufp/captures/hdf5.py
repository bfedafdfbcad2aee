"""HDF5, with MATLAB v7.3. Nothing outside the file is read: no external link, storage or mapping."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from gpufp.captures.arrays import open_array
from gpufp.captures.capture import Capture
from gpufp.captures.options import ReadOptions
from gpufp.captures.probing import Head
from gpufp.captures.problems import damaged, parsing
from gpufp.captures.unpacking import check_unpacked_size
from gpufp.captures.variables import LEAST_SAMPLES, Index, Variable, as_numbers, check_count, constant
from gpufp.errors import FileError

# Deflate packs at most about 1,000 to 1. A few bytes can claim an array of any size that was never written.
_MOST_EXPANSION = 10_000


def opened(path: Path) -> Any:
    import h5py

    return h5py.File(path, "r", locking=False)


def is_within(file: Any, name: str) -> bool:
    """Whether the name leads to something by no link but the ordinary kind."""
    import h5py

    steps = accumulate(name.split("/"), "{}/{}".format)
    return bool(name) and all(isinstance(file.get(step, getlink=True), h5py.HardLink) for step in steps)


def open_hdf5(path: Path, head: Head, options: ReadOptions) -> Capture:
    is_matlab = head.data.startswith(b"MATLAB")
    variables: list[Variable] = []

    def visit(name: str | bytes, item: Any) -> None:
        if isinstance(name, bytes):
            return
        if getattr(item, "shape", None) is not None:
            variables.append(variable_of(path, name, item, is_matlab))
        if not is_matlab:
            variables.extend(_attributes(name, item))
        check_count(path, len(variables))

    with parsing(path, "HDF5 file"), opened(path) as file:
        if options.variable in (None, "rf_data") and all(
            is_within(file, name) for name in ("rf_data", "rf_data_index")
        ):
            from gpufp.captures.digital_rf import open_channel

            return open_channel(path, options)
        visit("", file)
        file.visititems(visit)
        capture = open_array(path, head.size, "mat" if is_matlab else "hdf5", variables, options)
        for name in (capture.variable or "").split(","):
            if is_within(file, name):
                checked(path, file[name])
    return capture


def _attributes(owner: str, item: Any) -> Iterator[Variable]:
    for name in item.attrs:
        attribute = item.attrs.get_id(name)
        if attribute.shape in ((), (1,)) and attribute.dtype.kind in "iuf":
            yield constant(f"{owner}/{name}".lstrip("/"), item.attrs[name])


def checked(path: Path, dataset: Any) -> Any:
    dtype = dataset.dtype
    if dataset.is_virtual or dataset.external:
        raise FileError(path, f"{dataset.name} takes its data from other files, which is never followed. Open those")
    # h5py makes a damaged compound type into fields that overlap, and reading those corrupts memory.
    fields = sorted((field[1], field[0].itemsize) for field in (dtype.fields or {}).values())
    if any(start + size > after for (start, size), (after, _) in pairwise([*fields, (dtype.itemsize, 0)])):
        raise damaged(path, "HDF5 file", f"{dataset.name} has an impossible type")
    if dataset.nbytes > _MOST_EXPANSION * path.stat().st_size:
        raise FileError(path, f"{dataset.name} is far larger than its file, so it was never written. Save it again")
    return dataset


def variable_of(path: Path, name: str, dataset: Any, is_matlab: bool) -> Variable:
    shape, dtype = dataset.shape[:: -1 if is_matlab else 1], dataset.dtype
    if is_matlab:
        matlab_class = dataset.attrs.get("MATLAB_class")
        if "MATLAB_empty" in dataset.attrs or name.startswith("#subsystem#"):
            return constant(name, np.empty(0, object))
        if matlab_class == b"char" and len(shape) == 2:
            return Variable(name, shape[:1], np.dtype(str), partial(_read_texts, path, name))
        if dtype.hasobject:
            cells = (
                partial(_read_cells, path, name) if matlab_class == b"cell" and _holds_bursts(path, dataset) else None
            )
            return Variable(name, shape, dtype, partial(_read_texts, path, name), cells=cells)
    # The library converts exotic types as it reads; NumPy's own can be read from the file's bytes.
    is_plain = (
        not (dataset.chunks or dataset.external) and not dtype.hasobject and dataset.id.get_type() == _type_of(dtype)
    )
    offset = dataset.id.get_offset() if is_plain and dataset.id.get_storage_size() == dataset.nbytes > 0 else None
    chunks = dataset.chunks and dataset.chunks[:: -1 if is_matlab else 1]
    return Variable(name, shape, dtype, partial(_read, path, name, is_matlab), offset, is_matlab, chunks)


def _type_of(dtype: np.dtype) -> Any:
    import h5py

    return h5py.h5t.py_create(dtype)


def _read(path: Path, name: str, is_transposed: bool, index: Index) -> np.ndarray:
    with opened(path) as file:
        dataset = checked(path, file[name])
        if not is_transposed:
            return np.asarray(dataset[index])
        whole = (*index, *[slice(None)] * (dataset.ndim - len(index)))
        return np.asarray(dataset[whole[::-1]]).T


def _filled_cells(path: Path, dataset: Any) -> Iterator[Any]:
    """Each cell's own data set, in MATLAB's order, or None for an empty one."""
    for reference in checked(path, dataset)[()].reshape(-1):
        cell = dataset.file[reference]
        yield None if "MATLAB_empty" in cell.attrs else cell


def _holds_bursts(path: Path, dataset: Any) -> bool:
    first = next((cell for cell in _filled_cells(path, dataset) if cell is not None), None)
    if first is None or getattr(first, "size", 0) < LEAST_SAMPLES or dataset.name.startswith("/#"):
        return False
    return first.attrs.get("MATLAB_class") != b"char" and not first.dtype.hasobject


def _read_cells(path: Path, name: str) -> list[np.ndarray]:
    with opened(path) as file:
        cells = [cell and checked(path, cell) for cell in _filled_cells(path, file[name])]
        check_unpacked_size(path, sum(cell.nbytes for cell in cells if cell))
        return [as_numbers(cell[()].T) if cell else np.empty(0) for cell in cells]


def _read_texts(path: Path, name: str, index: Index) -> np.ndarray:
    """MATLAB's text: a matrix of UTF-16 with a column for each row of text, or a cell array that refers to such."""
    with opened(path) as file:
        dataset = checked(path, file[name])
        if not dataset.dtype.hasobject:
            return np.array([_utf16(codes) for codes in dataset[()].T])[index]
        cells = [checked(path, file[reference]) for reference in dataset[()].reshape(-1)]
        values = [_utf16(cell[()]) if cell.attrs.get("MATLAB_class") == b"char" else cell[()].item() for cell in cells]
        return np.array(values, object).reshape(dataset.shape).T[index]


def _utf16(codes: np.ndarray) -> str:
    return codes.astype("<u2").tobytes().decode("utf-16-le", "replace").strip("\0")
