import struct
from dataclasses import replace

import numpy as np
import pytest

from gpufp.captures import SampleType, decode, parse_type
from gpufp.device import select_backend
from gpufp.errors import UsageError
from tests.captures.files import SIGMF_TYPES

STRUCT_CODES = {"i8": "b", "u8": "B", "i16": "h", "u16": "H", "i32": "i", "u32": "I", "f32": "f", "f64": "d"}


def literal(data, name):
    """Values and whether each is at a limit, by the definition, without NumPy's help."""
    base = name[1:].partition("_")[0]
    values = [
        value for (value,) in struct.iter_unpack((">" if name.endswith("be") else "<") + STRUCT_CODES[base], data)
    ]
    if base[0] == "f":
        return np.array(values), np.zeros(len(values), bool)
    half = 2 ** (int(base[1:]) - 1)
    signed = np.array(values) - half * (base[0] == "u")
    return signed / half, (signed == -half) | (signed == half - 1)


def random_bytes(name, rows, length):
    sample_type, random = parse_type(name), np.random.default_rng(1)
    shape = rows, length * sample_type.parts
    if sample_type.stored.kind == "f":
        return random.normal(size=shape).astype(sample_type.stored).view(np.uint8)
    limits = np.iinfo(sample_type.stored)
    values = random.integers(limits.min, limits.max, shape, endpoint=True)
    values[:, 3::11], values[1:, 4::7] = limits.max, limits.min
    return values.astype(sample_type.stored).view(np.uint8)


def check(backend, name, rows, length, q_first=False):
    raw, sample_type = random_bytes(name, rows, length), replace(parse_type(name), q_first=q_first)
    values, at_limit = (part.reshape(rows, length, -1) for part in literal(raw.tobytes(), name))
    values = values[..., ::-1] if q_first else values
    samples, clipped = map(backend.to_host, decode(backend.asarray(raw), sample_type, backend))
    assert samples.dtype == (np.complex64 if name[0] == "c" else np.float32)
    np.testing.assert_array_equal(samples.view(np.float32).reshape(values.shape), values.astype(np.float32))
    np.testing.assert_allclose(clipped, at_limit.any(axis=2).mean(axis=1), rtol=1e-6)


@pytest.mark.parametrize("name", SIGMF_TYPES)
def test_every_type(backend, name):
    check(backend, name, 3, 37)


@pytest.mark.parametrize(("name", "length"), [("cu8", 1), ("cu8", 2048), ("ci16_le", 4099), ("ru8", 3001)])
def test_rows_of_any_length(backend, name, length):
    check(backend, name, 2, length)


@pytest.mark.parametrize("name", ["ci16_le", "cf32_le"])
def test_q_first(backend, name):
    check(backend, name, 2, 50, q_first=True)


def test_bytes_that_start_at_no_whole_quad(backend):
    raw = random_bytes("ci16_le", 1, 700)
    samples, _ = decode(backend.asarray(raw).reshape(-1)[4:][None], parse_type("cs16"), backend)
    np.testing.assert_array_equal(
        backend.to_host(samples).view(np.float32)[0], literal(raw.tobytes(), "ci16_le")[0][2:]
    )


def test_widened_24_bit_samples_clip_at_their_own_limit(backend):
    raw = (np.array([[2**23 - 1, 2**23 - 2, -(2**23), 0]], "<i4") << 8).view(np.uint8)
    _, clipped = decode(backend.asarray(raw), SampleType("<i4", False, spare_bits=8), backend)
    assert backend.to_host(clipped).tolist() == [0.5]


@pytest.mark.parametrize("shape", [(0, 8), (3, 0)])
def test_nothing_to_decode(backend, shape):
    samples, clipped = decode(backend.asarray(np.zeros(shape, np.uint8)), parse_type("cs16"), backend)
    assert samples.shape == (shape[0], shape[1] // 4) and clipped.shape == shape[:1]


@pytest.mark.parametrize(("name", "remedy"), [("int16", "ci16 for interleaved"), ("cf16", "cu8, cs8"), ("", "cu8")])
def test_a_wrong_type_name_gets_the_right_ones(name, remedy):
    with pytest.raises(UsageError, match=remedy):
        parse_type(name)


@pytest.mark.parametrize(("name", "rows", "length"), [("cu8", 1, 1 << 17), ("cs16", 1, 1 << 17), ("cs16", 128, 1024)])
def test_decoding_is_bound_by_memory(costs, name, rows, length):
    backend = select_backend("cuda")
    raw = backend.asarray(random_bytes(name, rows, length))
    with costs() as spent:
        decode(raw, parse_type(name), backend)
    _, instructions, moved, _ = spent["by_kernel"]["decode"]
    assert moved < 1.01 * (raw.size + 8 * rows * length)
    # An H100 moves 3.3 bytes in the time of one warp instruction.
    assert instructions < moved / 8
