"""GNU Radio's polymorphic types, as it serialises them: a tag byte, then a big-endian value."""

import struct
from typing import Any, BinaryIO

MOST_NESTING = 32
_SYMBOL, _NULL, _PAIR, _VECTOR, _DICT, _UNIFORM_VECTOR, _TUPLE = 2, 6, 7, 8, 9, 10, 12
_CONSTANTS = {0: True, 1: False, _NULL: None}
_NUMBERS = {3: ">i", 4: ">d", 5: ">dd", 11: ">Q", 13: ">q"}
_ITEM_BYTES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16)


def read_dict(stream: BinaryIO) -> dict[str, Any]:
    """A dictionary is a list of pairs. Raises ValueError or struct.error on anything else."""
    items = _value(stream, 0) or [None]
    if not isinstance(items, list) or not all(isinstance(item, list) for item in items[:-1]):
        raise ValueError("a header is no dictionary")
    return {key: rest[0] for key, *rest in items[:-1] if isinstance(key, str)}


def _take(stream: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, stream.read(struct.calcsize(layout)))


def _value(stream: BinaryIO, depth: int) -> Any:
    """A chain of pairs becomes one list, which ends in the last pair's second value."""
    if depth > MOST_NESTING:
        raise ValueError(f"a header nests deeper than the limit of {MOST_NESTING}")
    chain = []
    while (tag := _take(stream, "B")[0]) in (_PAIR, _DICT):
        chain.append(_value(stream, depth + 1))
    last = _plain_value(stream, tag, depth)
    return [*chain, last] if chain else last


def _plain_value(stream: BinaryIO, tag: int, depth: int) -> Any:
    if tag in _CONSTANTS:
        return _CONSTANTS[tag]
    if tag in _NUMBERS:
        return _take(stream, _NUMBERS[tag])[0]
    if tag == _SYMBOL:
        return stream.read(*_take(stream, ">H")).decode("latin-1")
    if tag in (_TUPLE, _VECTOR):
        return tuple(_value(stream, depth + 1) for _ in range(*_take(stream, ">I")))
    if tag == _UNIFORM_VECTOR:
        kind, count, padding = _take(stream, ">BIB")
        return stream.seek(padding + count * _ITEM_BYTES[kind & 0x7F], 1) and None
    raise ValueError(f"a header has the unknown tag {tag}")
