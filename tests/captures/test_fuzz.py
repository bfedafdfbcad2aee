"""Damaged files give samples or an error that names the file. `GPUFP_FUZZ=5000` sets the damages for each file."""

import json
import os
import random
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpufp.captures import open_capture
from gpufp.dataset.sources import find_sources
from gpufp.errors import FileError, GpufpWarning
from tests.captures.files import signal, write, write_every_format

ROUNDS = int(os.environ.get("GPUFP_FUZZ", "60"))
AWKWARD = [
    bytes(4),
    b"\xff" * 4,
    b"\xff\xff\xff\x7f",
    b"\x00\x00\x00\x80",
    b"\x01\x00",
    b"-",
    b'"',
    b"\n",
    b",",
    b"e999",
]
# With no header to count the samples, a cut between two of them cannot be noticed.
UNCOUNTED = {".cf32", ".cs16", ".cs8", ".cu8", ".csv", ".sdriq", ".dat"}


@pytest.fixture
def every_format():
    pytest.importorskip("h5py")
    return write_every_format(signal(200))


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 8])):
        # Headers are at the start, and a zip's directory is at the end.
        place = chance.randrange(min(len(data), chance.choice([64, 320, 1 << 20])))
        place = len(data) - 1 - place if chance.random() < 0.15 else place
        patch = chance.choice(
            [chance.randbytes(1), bytes([data[place] ^ 1 << chance.randrange(8)]), chance.choice(AWKWARD)]
        )
        data[place : place + (len(patch) if chance.random() < 0.9 else chance.randrange(4))] = patch
    return bytes(data)


def attempt(path):
    """The samples (None after a proper error), and whether the user was told anything."""
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        try:
            capture = open_capture(path)
            samples, pieces = capture[:100_000], capture.pieces
            assert len(samples) == min(len(capture), 100_000)
            assert capture.sample_rate is None or 0 < capture.sample_rate < np.inf
            assert pieces[0].start == 0 and pieces[-1].stop == len(capture)
            assert all(0 <= span.start < span.start + span.length <= len(capture) for span in capture.annotations)
        except FileError as failure:
            assert path.name.partition(".")[0] in str(failure)
            return None, True
    assert not [each for each in told if each.category is RuntimeWarning]
    return samples, any(each.category is GpufpWarning for each in told)


def test_damaged_bytes(every_format):
    for path in every_format:
        whole, chance = path.read_bytes(), random.Random(path.name)
        for _ in range(ROUNDS):
            attempt(write(path, mutated(whole, chance)))


def test_damaged_halves_and_times():
    values = signal(100)
    np.save("x.q.npy", values.imag)
    np.save("x.i.npy", values.real)
    np.save("timed.npy", np.stack([np.arange(100) / 1e6, values.real]))
    for path in Path("x.i.npy"), Path("timed.npy"):
        whole, chance = path.read_bytes(), random.Random(path.name)
        for _ in range(ROUNDS):
            attempt(write(path, mutated(whole, chance)))


def test_a_cut_file_gives_its_first_samples_and_says_so(every_format):
    for path in every_format:
        whole, expected, chance = path.read_bytes(), open_capture(path)[:], random.Random(path.name)
        for size in chance.sample(range(len(whole)), min(ROUNDS, len(whole))):
            samples, was_told = attempt(write(path, whole[:size]))
            if samples is not None and path.name != "row.csv" and (len(samples) > 2 or path.suffix != ".csv"):
                assert np.array_equal(samples, expected[: len(samples)]), (path, size)
                assert was_told or len(samples) == len(expected) or path.suffix in UNCOUNTED, (path, size)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.integers(0, 300),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


def some_of(*names):
    return st.dictionaries(st.sampled_from([f"core:{name}" for name in names]), st.integers(0, 300) | JSON, max_size=3)


@settings(max_examples=2 * ROUNDS)
@given(
    some_of("sample_rate", "num_channels", "offset", "trailing_bytes", "dataset"),
    st.lists(some_of("sample_start", "header_bytes", "frequency", "global_index", "datetime"), max_size=3),
    st.lists(some_of("sample_start", "sample_count", "label", "freq_lower_edge", "freq_upper_edge"), max_size=3),
)
def test_any_sigmf_metadata(header, captures, annotations):
    write("a.sigmf-data", signal(200))
    document = {"global": {"core:datatype": "ci16_le"} | header, "captures": captures, "annotations": annotations}
    attempt(write("a.sigmf-meta", json.dumps(document)))


def test_damaged_labels():
    warnings.simplefilter("ignore", GpufpWarning)
    write("a.cf32", signal())
    whole, chance = b"file,label,start,length,group\n" + b'a.cf32,"x",1000,20,g\nb/c.cf32,y,5,,\n' * 2, random.Random(0)
    for _ in range(5 * ROUNDS):
        try:
            (source,) = find_sources("a.cf32", labels=write("mine.csv", mutated(whole, chance)))
        except FileError as failure:
            assert Path(failure.path).name == "mine.csv"
        else:
            assert source.labels and all(row.label and (row.start or 0) >= 0 for row in source.labels)
