"""What holds for every format."""

import json
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufp.captures import decode, open_capture
from gpufp.captures.open_files import MOST_OPEN_FILES
from gpufp.device import select_backend
from gpufp.errors import FileError, GpufpWarning, UsageError
from gpufp.features.extractor import FeatureExtractor
from tests.captures.files import quantised, signal, write, write_every_format, write_sigmf


@pytest.fixture
def every_format():
    pytest.importorskip("h5py")
    return write_every_format(signal(1024))


def test_one_signal_gives_the_same_samples_in_every_format(every_format):
    for path, step in every_format.items():
        capture = open_capture(path)
        assert len(capture) == 1024 and capture[:].dtype == np.complex64, path
        np.testing.assert_allclose(capture[:], signal(1024), atol=step, rtol=0, err_msg=str(path))
        np.testing.assert_array_equal(capture[127:700], capture[:][127:700])
        np.testing.assert_array_equal(open_capture(path, swap_iq=True)[:], 1j * capture[:].conj())


def test_one_signal_gives_the_same_features_in_every_format(every_format):
    segments = np.stack([signal(1024), *(open_capture(path)[:] for path in every_format)])
    expected, *features = FeatureExtractor(features=("entropies",), device="cpu").fit_transform(segments)
    for (path, step), found in zip(every_format.items(), features, strict=True):
        np.testing.assert_allclose(found, expected, atol=max(2 * step, 1e-3), err_msg=str(path))


def test_every_format_feeds_the_bulk_path(every_format, cuda):
    backend = select_backend(cuda)
    for path in every_format:
        capture = open_capture(path)
        staged = backend.staging_buffer(600 * capture.sample_type.sample_bytes).reshape(2, -1)
        capture.read_raw(100, 700, staged)
        samples, _ = decode(backend.asarray(staged), capture.sample_type, backend)
        np.testing.assert_array_equal(backend.to_host(samples), capture[100:700].reshape(2, 300))


def test_threads_share_a_capture(every_format):
    for path in every_format:
        capture = open_capture(path)
        with ThreadPoolExecutor(4) as pool:
            parts = pool.map(capture.__getitem__, [slice(start, start + 64) for start in range(0, 1024, 64)])
        np.testing.assert_array_equal(np.concatenate(list(parts)), open_capture(path)[:])


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="counts descriptors as Linux shows them")
def test_few_files_stay_open_and_none_outlives_its_capture():
    def held():
        targets = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
        return sum(target.startswith(str(Path.cwd())) for target in targets)

    captures = [open_capture(write(f"{n}.cs8", bytes([n % 128, 0]))) for n in range(200)]
    for _ in range(2):
        assert [capture[0] for capture in captures] == [n % 128 / 128 for n in range(200)]
    assert held() == MOST_OPEN_FILES
    assert pickle.loads(pickle.dumps(captures[-1]))[0] == 71 / 128
    del captures
    assert held() == 0


@given(st.lists(st.tuples(st.integers(0, 599_000), st.sampled_from([0, 7, 1000])), max_size=60), st.integers(1, 300))
def test_many_spans_at_once(spans, closeness):
    stored = np.arange(600_000, dtype="<u4")
    starts, counts = [start // closeness for start, _ in spans], [count for _, count in spans]
    out = np.zeros((len(spans), 4004), np.uint8)
    open_capture(write("a.cs16", stored)).read_spans(starts, counts, out, fill=255)
    expected = [[*range(start, start + n), *[2**32 - 1] * (1001 - n)] for start, n in zip(starts, counts, strict=True)]
    assert out.view("<u4").tolist() == expected


def test_spans_that_lie_close_are_one_read():
    capture, reads = open_capture(write("a.cf32", signal(100_000))), []
    capture.store = SimpleNamespace(read=lambda start, stop, out: reads.append((start, stop)))
    capture.read_spans([*range(0, 50_000, 1000), 90_000], 500, np.empty((51, 4000), np.uint8))
    assert reads == [(0, 49_500), (90_000, 90_500)]


@given(st.slices(300))
def test_slices_are_those_of_an_array(index):
    stored = quantised(signal(300), "ci16_le")
    expected = (stored[:, 0] + 1j * stored[:, 1]) / 32768
    np.testing.assert_array_equal(open_capture(write("a.cs16", stored))[index], expected[index])


def test_single_samples_and_conversion():
    capture = open_capture(write("a.cf32", signal(9)))
    assert capture[-1] == signal(9)[8] and np.asarray(capture).tolist() == signal(9).tolist()
    with pytest.raises(IndexError):
        capture[9]


def test_read_raw_checks_its_arguments():
    capture = open_capture(write("a.cf32", signal(9)))
    with pytest.raises(UsageError, match="has 9 samples"):
        capture.read_raw(8, 10, np.empty(16, np.uint8))
    with pytest.raises(UsageError, match="16 bytes"):
        capture.read_raw(0, 2, np.empty(32, np.uint8)[::2])


def test_an_option_beats_metadata_which_beats_the_name():
    stated = write_sigmf("a_433M_250k", signal(), sample_rate=1e6)
    capture = open_capture(stated)
    assert (capture.sample_rate, capture.center_frequency) == (1e6, 433e6)
    assert (capture.origins["sample_rate"], capture.origins["center_frequency"]) == ("metadata", "file name")
    capture = open_capture(stated, sample_rate=2e6, center_frequency=0)
    assert (capture.sample_rate, capture.center_frequency) == (2e6, 0)
    assert capture.origins["sample_rate"] == capture.origins["center_frequency"] == "option"


@pytest.mark.parametrize(
    "option", [{"sample_rate": 0}, {"sample_rate": np.nan}, {"center_frequency": "x"}, {"channel": -1}, {"dtype": "c"}]
)
def test_a_wrong_option_is_named(option):
    with pytest.raises(UsageError, match=next(iter(option))):
        open_capture(write("a.cf32", signal()), **option)


def test_options_that_do_not_fit_the_file():
    with pytest.raises(FileError, match="one channel"):
        open_capture(write("a.cf32", signal()), channel=1)
    with pytest.raises(FileError, match="no I and Q"):
        open_capture(write("a.rf32", signal()), swap_iq=True)
    np.save("a.npy", signal())
    with pytest.warns(GpufpWarning, match="own format"):
        assert open_capture("a.npy", dtype="cu8").dtype == "cf32_le"


def test_what_is_not_a_file():
    Path("folder").mkdir()
    with pytest.raises(FileError, match="is a folder"):
        open_capture("folder")
    for name in ("a.cu8", "a.wav", "a.sigmf", "a.sigmf-meta", "a.sigmf-data", "a.sigmf-collection"):
        with pytest.raises(FileError, match="does not exist"):
            open_capture(name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("name", ["a.cu8", "a.sigmf", "a.sigmf-meta"])
def test_a_pipe_is_refused_without_waiting(name):
    os.mkfifo(name)
    with pytest.raises(FileError, match="pipe"):
        open_capture(name)


def test_a_file_that_shrinks_after_opening():
    capture = open_capture(write("a.cf32", signal(100)))
    write("a.cf32", signal(50))
    with pytest.raises(FileError, match="become shorter"):
        capture[:]


NEEDED = {
    "modes1.bin": {"dtype": "cu8", "sample_rate": 2e6},
    "radio.data": {"dtype": "cf32", "sample_rate": 1e8},
    "GPS_L1_recording_10ms_4MHz_cf32.iq": {"dtype": "cf32", "sample_rate": 4e6},
    "f007th.data": {"sample_rate": 250e3},
    "testfile2.mat": {"variable": "#refs#/A"},
    "20231012-0002_1.txt": {"sample_rate": 1e9},
}
OUR_TYPES = {
    "cf32": ["cf32_le"],
    "cs8": ["ci8"],
    "int16": ["ci16_le", "ri16_le"],
    "complex128": ["cf64_le"],
    "compound real/imag f8": ["cf64_le"],
    "compound r/i int16": ["ci16_le"],
    "CF EEEI": ["cf32_le"],
    "SD EEEI": ["rf64_le"],
}


def test_real_files_of_each_format(data):
    truths = json.loads((data / "formats" / "truth.json").read_text())
    assert truths
    for truth in truths:
        capture = open_capture(data / "formats" / truth["file"], **NEEDED.get(truth["file"], {}))
        assert capture.dtype in OUR_TYPES.get(truth["dtype"], [truth["dtype"]]), truth["file"]
        assert len(capture) == (truth["samples"] if isinstance(truth["samples"], int) else 4 * 49), truth["file"]
        assert (capture.sample_rate, capture.channels) == (truth["sample_rate"], truth["channels"]), truth["file"]
        assert capture.center_frequency in (None, truth["center_freq"]), truth["file"]
        assert len(capture[:]) == len(capture)
