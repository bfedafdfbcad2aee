"""MATLAB's level 5 files (`-v6` and `-v7`).

SciPy's reader loads every array whole, and a damaged type tag crashes the interpreter. This one checks each tag, and
leaves uncompressed arrays in the file.
"""

import math
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpufp.captures.arrays import open_array
from gpufp.captures.capture import Capture
from gpufp.captures.options import ReadOptions
from gpufp.captures.probing import Head
from gpufp.captures.problems import parsing
from gpufp.captures.unpacking import unpacked
from gpufp.captures.variables import LEAST_SAMPLES, Index, Variable, check_count, joined

MOST_NESTING = 32
_HEADER_BYTES = 128
_PREVIEW_BYTES = 1024
_MATRIX, _COMPRESSED, _UTF8 = 14, 15, 16
_CELL, _STRUCT, _CHAR = 1, 2, 4
_COMPLEX, _LOGICAL = 0x800, 0x200
_ELEMENT_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_ELEMENT_TYPES |= {_UTF8: "u1", 17: "u2", 18: "u4"}
_CLASSES = dict(enumerate(("f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), 6))


class _Element(NamedTuple):
    kind: int
    start: int
    stop: int


@dataclass(frozen=True)
class _Bytes:
    """The file's bytes, or those of one compressed variable."""

    data: np.ndarray
    order: str

    def elements(self, start: int, stop: int) -> Iterator[_Element]:
        while start < stop:
            kind, size = struct.unpack_from(self.order + "II", self.data.data, start)
            if kind >> 16:
                # Up to four bytes share the tag's eight.
                yield _Element(kind & 0xFFFF, start + 4, start + 4 + min(kind >> 16, 4))
                start += 8
                continue
            if start + 8 + size > stop:
                raise ValueError("it is cut short, or an element has the wrong size")
            yield _Element(kind, start + 8, start + 8 + size)
            start += 8 + size + (0 if kind == _COMPRESSED else -size % 8)

    def values(self, element: _Element) -> np.ndarray:
        if element.kind not in _ELEMENT_TYPES or element.stop > len(self.data):
            raise ValueError("an element has an unknown type or the wrong size")
        return self.data[element.start : element.stop].view(self.order + _ELEMENT_TYPES[element.kind])


class _Matrix:
    """An array's heading, and in `contents` the elements after it."""

    def __init__(self, source: _Bytes, element: _Element) -> None:
        self.source, self.contents = source, source.elements(element.start, element.stop)
        self.flags, self.shape, self.name = 0, (0, 0), ""
        if element.kind == _MATRIX and element.start < element.stop:
            self.flags = int(self.take()[0])
        self.array_class = self.flags & 0xFF
        if self.array_class in (_CELL, _STRUCT, _CHAR, *_CLASSES):
            self.shape = tuple(self.take().astype(np.int64).tolist())
            self.name = self.take().tobytes().decode("latin-1")
            if not 0 < len(self.shape) <= 32 or min(self.shape) < 0:
                raise ValueError("an array has an impossible shape")

    def take(self) -> np.ndarray:
        element = next(self.contents, None)
        if element is None:
            raise ValueError("an array ends early")
        return self.source.values(element)

    @property
    def dtype(self) -> np.dtype:
        component = np.dtype(bool if self.flags & _LOGICAL else _CLASSES[self.array_class])
        if self.flags & _COMPLEX:
            # As in SciPy, complex integers become floats of the same values.
            return np.dtype(np.complex64 if component == np.float32 else np.complex128)
        return component

    def read(self, index: Index, depth: int = 0) -> np.ndarray:
        if self.array_class == _CHAR:
            return self._texts()[index]
        if self.array_class == _CELL and not depth:
            cells = [_Matrix(self.source, element).read((), 1).tolist() for element in self.contents]
            return np.array([np.ravel(cell).tolist() or [""] for cell in cells], object).reshape(self.shape)[index]
        if self.array_class not in _CLASSES:
            raise ValueError("a cell holds neither text nor a number")
        # MATLAB stores whole numbers in the narrowest type that holds them, whatever their class.
        real = self.take().reshape(self.shape, order="F")[index]
        if self.flags & _COMPLEX:
            return joined(real, self.take().reshape(self.shape, order="F")[index], self.dtype)
        return np.array(real, self.dtype)

    def cells(self) -> list[np.ndarray]:
        cells = (_Matrix(self.source, element) for element in self.contents)
        return [cell.read((), 1) if math.prod(cell.shape) else np.empty(0) for cell in cells]

    def _texts(self) -> np.ndarray:
        if not math.prod(self.shape):
            return np.array([""])
        codes = self.take()
        text = codes.tobytes().decode(errors="replace") if codes.itemsize == 1 else "".join(map(chr, codes.tolist()))
        if len(text) < self.shape[0]:
            raise ValueError("a text ends early")
        return np.array([text[row :: self.shape[0]] for row in range(self.shape[0])])


def open_level_5(path: Path, head: Head, options: ReadOptions) -> Capture:
    order = "<" if head.data[126:128] == b"IM" else ">"
    variables: list[Variable] = []
    with parsing(path, "MATLAB file"):
        file = _mapped(path, order)
        for count, element in enumerate(file.elements(_HEADER_BYTES, head.size)):
            if element.kind == _COMPRESSED:
                variables += _compressed_variables(path, file, element)
            elif element.kind == _MATRIX:
                variables += _variables(path, partial(_mapped, path, order), file, element)
            else:
                raise ValueError(f"there is no variable at byte {element.start - 8:,}")
            check_count(path, max(count, len(variables)))
    return open_array(path, head.size, "mat", variables, options)


def _mapped(path: Path, order: str) -> _Bytes:
    return _Bytes(np.asarray(np.memmap(path, mode="r")), order)


def _compressed_variables(path: Path, file: _Bytes, packed: _Element) -> Iterator[Variable]:
    order = file.order
    start = zlib.decompressobj().decompress(file.data[packed.start : packed.stop][: 1 << 16].data, _PREVIEW_BYTES)
    preview = _Bytes(np.frombuffer(start, np.uint8), order)
    element = next(preview.elements(0, 2**33))
    load = partial(unpacked, path, packed, element.stop, partial(_inflated, path, order, packed, element.stop))
    is_nested = _Matrix(preview, element).array_class in (_STRUCT, _CELL)
    return _variables(path, load, load() if is_nested else preview, element)


def _inflated(path: Path, order: str, packed: _Element, size: int) -> _Bytes:
    inflater = zlib.decompressobj()
    data = inflater.decompress(_mapped(path, order).data[packed.start : packed.stop].data, size + 8)
    if not inflater.eof:
        raise ValueError("a compressed variable has the wrong size")
    return _Bytes(np.frombuffer(data, np.uint8), order)


def _holds_bursts(cells: _Matrix) -> bool:
    """Whether the first cell that is not empty holds samples."""
    with suppress(ValueError, struct.error):
        for element in cells.contents:
            cell = _Matrix(cells.source, element)
            if size := math.prod(cell.shape):
                return cell.array_class in _CLASSES and size >= LEAST_SAMPLES
    return False


def _variables(
    path: Path, load: Callable[[], _Bytes], source: _Bytes, element: _Element, name: str = "", depth: int = 0
) -> Iterator[Variable]:
    """The array in an element, or those in its fields. `source` need only reach as far as their headings."""
    matrix = _Matrix(source, element)
    name = name or matrix.name
    if not name:
        return

    def read(index: Index) -> np.ndarray:
        return _Matrix(load(), element).read(index)

    if matrix.array_class in _CLASSES:
        if math.prod(matrix.shape) > element.stop - element.start:
            raise ValueError(f"{name} is smaller than its shape")
        yield Variable(name, matrix.shape, matrix.dtype, read)
    elif matrix.array_class == _CHAR:
        yield Variable(name, matrix.shape[:1], np.dtype(str), read)
    elif matrix.array_class == _CELL:
        cells = (lambda: _Matrix(load(), element).cells()) if _holds_bursts(matrix) else None
        yield Variable(name, matrix.shape, np.dtype(object), read, cells=cells)
    elif matrix.array_class == _STRUCT:
        if depth >= MOST_NESTING:
            raise ValueError(f"its structs nest deeper than the limit of {MOST_NESTING}")
        width = int(matrix.take()[0])
        fields = [field.decode("latin-1") for field in matrix.take().view(f"S{max(width, 1)}").tolist()]
        for count, member in enumerate(matrix.contents):
            check_count(path, count)
            place, field = divmod(count, len(fields))
            owner = name if math.prod(matrix.shape) == 1 else f"{name}({place + 1})"
            yield from _variables(path, load, source, member, f"{owner}/{fields[field]}", depth + 1)
