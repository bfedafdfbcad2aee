"""`.npy` and `.npz`. An uncompressed array is read where it lies, and nothing is ever unpickled."""

import io
import math
import re
import struct
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from gpufp.captures.arrays import open_array
from gpufp.captures.capture import Capture
from gpufp.captures.options import ReadOptions
from gpufp.captures.probing import Head
from gpufp.captures.problems import parsing
from gpufp.captures.unpacking import unpacked
from gpufp.captures.variables import Index, Variable, check_count, constant
from gpufp.errors import FileError

_MOST_HEADER_BYTES = 10_240
# A stored member is checked against its checksum if that is as quick as opening it.
_MOST_CHECKED_BYTES = 1 << 20
_LABELS_STEM = re.compile(r"(.+[_.-])?labels?|labels?[_.-].+|y([_.-]?(train|test|val))?", re.IGNORECASE)


def _variable(path: Path, name: str, stream: IO[bytes], load: Callable[[], bytes] | int) -> Variable:
    """`load` gives the whole `.npy`, or is the offset at which it lies in the file."""
    header = io.BytesIO(stream.read(_MOST_HEADER_BYTES))
    major, _ = np.lib.format.read_magic(header)
    read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, column_major, dtype = read_header(header)
    if min(shape, default=0) < 0:
        raise ValueError(f"its shape is {shape}")
    start = header.tell()

    def read(index: Index) -> np.ndarray:
        if dtype.hasobject:
            raise FileError(path, f"{name or 'it'} is pickled, and pickles are never loaded. Save it with .astype(str)")
        if not isinstance(load, int):
            return np.array(
                np.ndarray(shape, dtype, load(), start, order="F" if column_major else "C")[index], order="C"
            )
        if not column_major:
            return _mapped(path, load + start, dtype, shape, index)
        whole = (*index, *[slice(None)] * (len(shape) - len(index)))
        return np.array(_mapped(path, load + start, dtype, shape[::-1], whole[::-1]).T, order="C")

    return Variable(name, shape, dtype, read, load + start if isinstance(load, int) else None, column_major)


def _mapped(path: Path, offset: int, dtype: np.dtype, shape: tuple[int, ...], index: Index) -> np.ndarray:
    """Maps only the rows that are wanted, since a limit on memory counts all that is mapped."""
    if shape and index and isinstance(index[0], slice):
        first, stop, _ = index[0].indices(shape[0])
        offset += first * math.prod(shape[1:]) * dtype.itemsize
        shape, index = (max(stop - first, 0), *shape[1:]), (slice(None), *index[1:])
    values = np.memmap(path, dtype, "r", offset, shape) if math.prod(shape) * dtype.itemsize else np.empty(shape, dtype)
    return np.array(values[index])


def npy_variable(path: Path, name: str = "") -> Variable:
    with parsing(path, "NumPy file"), path.open("rb") as file:
        return _variable(path, name, file, 0)


def is_labels_vector(path: str, name: str) -> bool:
    if not (name.endswith(".npy") and _LABELS_STEM.fullmatch(name[:-4])):
        return False
    with suppress(FileError):
        return npy_variable(Path(path)).dtype.kind != "c"
    return False


def _labels_beside(path: Path) -> Path | None:
    stem = path.stem
    renamed = [
        re.sub(r"^(x|data|iq|bursts)(?=$|[_.-])", new, stem, flags=re.IGNORECASE) for new in ("y", "Y", "labels")
    ]
    for name in (f"{stem}_labels", f"{stem}-labels", f"{stem}.labels", *renamed, "labels"):
        if name != stem and (beside := path.with_name(f"{name}.npy")).is_file():
            return beside
    return None


def open_npy(path: Path, head: Head, options: ReadOptions) -> Capture:
    variable = npy_variable(path)
    beside = None if variable.is_vector else _labels_beside(path)
    variables = [variable]
    if beside:
        variables.append(replace(npy_variable(beside, beside.name), name="labels"))
    capture = open_array(path, head.size, "npy", variables, replace(options, variable="" if beside else None))
    capture.files = (path, beside) if beside else (path,)
    return capture


def open_npz(path: Path, head: Head, options: ReadOptions) -> Capture:
    with parsing(path, "NumPy archive"), path.open("rb") as file, zipfile.ZipFile(file) as archive:
        check_count(path, len(archive.infolist()))
        variables = [
            _member(path, file, archive, info) for info in archive.infolist() if info.filename.endswith(".npy")
        ]
    if not variables or path.suffix == ".gpufp":
        raise FileError(path, "is a zip archive of no NumPy samples. If it holds a capture, unpack it first")
    return open_array(path, head.size, "npz", variables, options)


def _member(path: Path, file: IO[bytes], archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Variable:
    name = info.filename.removesuffix(".npy")
    load: Callable[[], bytes] | int = partial(unpacked, path, name, info.file_size, partial(_unzipped, path, info))
    if info.compress_type == zipfile.ZIP_STORED and info.file_size > _MOST_CHECKED_BYTES:
        file.seek(info.header_offset + 26)
        load = info.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
    with archive.open(info) as stream:
        variable = _variable(path, name, stream, load)
    if not variable.dtype.hasobject and variable.size * variable.dtype.itemsize > info.file_size:
        raise ValueError(f"{name} is smaller than its header says")
    return constant(name, variable.read(())) if variable.size == 1 and variable.dtype.kind in "iuf" else variable


def _unzipped(path: Path, info: zipfile.ZipInfo) -> bytes:
    with zipfile.ZipFile(path) as archive, archive.open(info) as stream:
        return stream.read(info.file_size)
