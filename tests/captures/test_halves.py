from pathlib import Path

import numpy as np
import pytest

from gpufp.captures import ReadOptions, open_capture
from gpufp.dataset.inputs import check_not_an_input
from gpufp.dataset.sources import find_sources
from gpufp.errors import FileError
from tests.captures.files import signal

IQ = signal(600)


def save(name, values):
    {"npy": np.save, "csv": np.savetxt}.get(name[-3:], lambda name, values: values.tofile(name))(name, values)


def names(**options):
    return [source.name for source in find_sources(".", options=ReadOptions(**options))]


@pytest.mark.parametrize(
    "pair",
    [
        ("x_i.npy", "x_q.npy"),
        ("I.csv", "Q.csv"),
        ("wifi_real_3.rf32", "wifi_imag_3.rf32"),
        ("rxRe.npy", "rxIm.npy"),
        ("idata.csv", "qdata.csv"),
    ],
)
def test_two_files_are_one_capture(pair):
    for name, part in zip(pair, (IQ.real, IQ.imag), strict=True):
        save(name, part)
    for name in pair:
        capture = open_capture(name)
        assert capture[7:].tolist() == IQ[7:].tolist() and [file.name for file in capture.files] == list(pair)
    assert open_capture(pair[1], channel=0)[:].tolist() == IQ.imag.tolist()
    assert names() == [pair[0]] and len(names(channel=0)) == 2


def test_matrices_keep_their_rows_and_labels():
    for name, values in (("i", IQ.real.reshape(6, -1)), ("q", IQ.imag.reshape(6, -1)), ("labels", list("ababab"))):
        np.save(name, values)
    capture = open_capture("i.npy")
    assert capture[:].tolist() == IQ.tolist() and capture.annotations[3][:3] == (300, 100, "b")


def test_raw_files_pair_only_if_they_are_real():
    save("i.bin", np.full(100, 16384, "<i2"))
    save("q.bin", np.full(100, -8192, "<i2"))
    assert open_capture("i.bin", dtype="ri16_le")[:].tolist() == [0.5 - 0.25j] * 100
    assert (names(dtype="ri16_le"), names(dtype="cs16")) == (["i.bin"], ["i.bin", "q.bin"])


def test_lettered_files_stay_apart():
    for letter in "hipq":
        save(f"run_{letter}.npy", IQ.real)
    assert len(names()) == 4 and not open_capture("run_i.npy").is_complex


def test_no_result_replaces_the_file_of_q():
    save("I.csv", IQ.real)
    save("Q.csv", IQ.imag)
    with pytest.raises(FileError, match="one of the inputs"):
        check_not_an_input(Path("Q.csv"), find_sources("."))


def test_halves_that_differ():
    save("i.npy", IQ.real)
    save("q.npy", IQ.imag[1:])
    with pytest.raises(FileError, match=r"q\.npy are named as I and Q.*600 and 599.*--channel 0"):
        open_capture("i.npy")
