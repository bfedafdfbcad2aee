"""The same rows however a recording is cut up, wherever it runs, and however far in they are."""

import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufp.bursts import Bursts, DetectionSettings, detect, reach, settled
from gpufp.device import CPU, select_backend
from tests.bursts.scenes import WAVEFORMS, Planted, alpha_stable, gaussian, plant

# Small blocks and margins, so that a short recording has many of them.
SMALL = DetectionSettings(bins=64, gap=128, longest=1 << 14)
SIZE = 700_123


def reader(samples, backend=CPU):
    def read(start, stop):
        assert 0 <= start <= stop <= len(samples)
        return backend.asarray(samples[start:stop])

    return read


def crowded(seed, size):
    """Collisions, signals longer than the longest, impulses, steps of gain and lost samples."""
    rng = np.random.default_rng(seed)
    bursts = []
    for _ in range(size // 3000):
        length = int(np.exp(rng.uniform(np.log(100), np.log(30_000))))
        measures = rng.uniform(-0.4, 0.4), 1 / rng.integers(4, 60), rng.uniform(3, 35), rng.choice(list(WAVEFORMS))
        bursts.append(Planted(int(rng.integers(size - length)), length, *measures))
    samples = plant(alpha_stable(rng, size, 1.8), bursts, rng) + np.complex64(0.5j)
    samples[size // 3 :] *= 4
    samples[size // 2 :][:5000] = 0
    samples.flags.writeable = False
    return samples


@cache
def whole(seed):
    samples = crowded(seed, SIZE)
    return samples, detect(reader(samples), SIZE, 0, SIZE, CPU, SMALL)


def assert_identical(got, expected):
    for column, wanted in zip(got.columns, expected.columns, strict=True):
        np.testing.assert_array_equal(column, wanted, strict=True)


@given(st.integers(0, 2), st.lists(st.integers(0, SIZE), min_size=1, max_size=4))
def test_any_partition_gives_identical_rows(seed, cuts):
    samples, expected = whole(seed)
    assert len(expected) > 80
    parts = [detect(reader(samples), SIZE, a, b, CPU, SMALL) for a, b in pairwise([0, *sorted(cuts), SIZE])]
    assert_identical(Bursts.join(parts), expected)


def test_a_cut_at_a_burst_start_neither_loses_nor_repeats_it_in_threads():
    samples, expected = whole(0)
    cuts = sorted({0, SIZE, *expected.start[::16].tolist(), *(expected.start[::16] + 1).tolist()})
    with ThreadPoolExecutor(3) as pool:
        parts = list(pool.map(lambda span: detect(reader(samples), SIZE, *span, CPU, SMALL), pairwise(cuts)))
    assert_identical(Bursts.join(parts), expected)


def test_rows_are_ordered_and_hold_the_receiver_dc():
    _, found = whole(1)
    assert np.array_equal(np.lexsort((found.frequency, found.start)), np.arange(len(found)))
    assert (found.start + found.length <= SIZE).all()
    assert np.median(found.dc[found.start < SIZE // 4].imag) == pytest.approx(0.5, abs=0.1)


def test_kernels_agree_with_numpy_in_any_partition(cuda):
    backend, size = select_backend(cuda), 250_000
    samples = crowded(5, size)
    expected = detect(reader(samples), size, 0, size, CPU, SMALL)
    found = detect(reader(samples, backend), size, 0, size, backend, SMALL)
    assert np.array_equal(found.start, expected.start)
    assert np.array_equal(found.length, expected.length)
    assert found.frequency == pytest.approx(expected.frequency, abs=1e-5)
    assert found.snr_db == pytest.approx(expected.snr_db, abs=1e-2)
    parts = [detect(reader(samples, backend), size, a, b, backend, SMALL) for a, b in pairwise([0, 170_000, size])]
    assert_identical(Bursts.join(parts), found)


def repeating(period):
    rng = np.random.default_rng(0)
    samples = plant(gaussian(rng, period), [Planted(123_456, 4000, 0.2, 0.1, 40, "msk")], rng) + np.complex64(2)
    return lambda start, stop: samples[np.arange(start, stop) % period]


@pytest.mark.parametrize("boundary", [1 << 31, 1 << 32, 1 << 40])
def test_offsets_past_32_bits(boundary):
    period = 1 << 19
    found = detect(repeating(period), 1 << 41, boundary - period, boundary + period, CPU, DetectionSettings())
    assert found.start.tolist() == [boundary - period + 123_456, boundary + 123_456]
    assert found.dc == pytest.approx([2, 2], abs=0.05)


def test_memory_does_not_grow_with_the_span():
    samples = gaussian(np.random.default_rng(0), 1 << 21)

    def peak(length):
        tracemalloc.start()
        detect(lambda a, b: samples[a % (1 << 20) :][: b - a], length, 0, length, CPU, DetectionSettings())
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(110_000_000) < 200e6


def test_settings_survive_json():
    assert DetectionSettings(**json.loads(json.dumps(asdict(SMALL)))) == SMALL


def test_stored_settings_of_format_1_still_load():
    stored = {"bins": 512, "gap": 1024, "longest": 524288, "min_snr_db": 0.0}
    samples = plant(
        gaussian(rng := np.random.default_rng(0), 90_000), [Planted(30_000, 4000, 0.2, 0.1, 40, "msk")], rng
    )
    assert detect(reader(samples), 90_000, 0, 90_000, CPU, DetectionSettings(**stored)).start.tolist() == [30_000]


@pytest.mark.parametrize("seed", range(3))
def test_a_stream_gives_the_rows_of_its_file_and_reads_within_reach(seed):
    (samples, expected), (behind, ahead) = whole(seed), reach(SMALL)
    parts, start = [], 0

    def read(first, stop):
        assert first >= start - behind
        return reader(samples[:length])(first, stop)

    for length in range(9000, SIZE, 9000):
        bursts, start = settled(read, length, start, CPU, SMALL)
        parts.append(bursts)
        assert start >= length - 2 * ahead
    assert_identical(Bursts.join([*parts, detect(reader(samples), SIZE, start, SIZE, CPU, SMALL)]), expected)


def test_a_stream_settles_within_a_second_at_250_ks():
    samples = gaussian(np.random.default_rng(0), 600_000)
    for length in range(300_000, 600_000, 33_000):
        assert settled(reader(samples), length, 0, CPU, DetectionSettings(), 250e3)[1] > length - 250_000
