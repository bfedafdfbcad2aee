import io
import re
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from gpufp.captures import Span, arrays, open_capture, unpacking
from gpufp.dataset.sources import find_sources
from gpufp.errors import FileError, GpufpWarning
from tests.captures.files import pairs, signal, write, write_v73

h5py = pytest.importorskip("h5py")

BURSTS = signal(20 * 30).reshape(20, 30)


def write_hdf5(name, chunked=False, **variables):
    with h5py.File(name, "w") as file:
        for key, value in variables.items():
            value = np.array(value, object) if isinstance(value, list) else np.asarray(value)
            dtype = h5py.string_dtype() if value.dtype.hasobject else None
            file.create_dataset(key, data=value, dtype=dtype, compression="gzip" if chunked and value.ndim else None)


def as_cells(variables):
    return {key: np.array(value, object) if isinstance(value, list) else value for key, value in variables.items()}


def by_columns(variables):
    return {key: np.asarray(value, order="F") for key, value in variables.items()}


WRITERS = {
    "stored.npz": np.savez,
    "columns.npz": lambda name, **variables: np.savez(name, **by_columns(variables)),
    "packed.npz": np.savez_compressed,
    "v6.mat": lambda name, **variables: scipy.io.savemat(name, variables),
    "v7.mat": lambda name, **variables: scipy.io.savemat(name, as_cells(variables), do_compression=True),
    "v73.mat": write_v73,
    "plain.h5": write_hdf5,
    "chunked.h5": lambda name, **variables: write_hdf5(name, True, **variables),
}


@pytest.fixture(params=WRITERS)
def save(request):
    def saved(**variables):
        WRITERS[request.param](request.param, **variables)
        return request.param

    return saved


@pytest.mark.parametrize("block", [7, 64, 1 << 18])
@pytest.mark.parametrize(
    ("stored", "row_length"),
    [
        (BURSTS.ravel(), None),
        (BURSTS.reshape(-1, 1).astype(np.complex128), None),
        (pairs(BURSTS.ravel()), None),
        (BURSTS, 30),
        (pairs(BURSTS), 30),
        (pairs(BURSTS).transpose(0, 2, 1), 30),
        (pairs(BURSTS).reshape(4, 5, 1, 30, 2), 30),
    ],
    ids=lambda value: str(getattr(value, "shape", "")),
)
def test_layouts(save, stored, row_length, block, monkeypatch):
    monkeypatch.setattr(arrays, "_BLOCK_SAMPLES", block)
    capture = open_capture(save(x=stored))
    assert capture.pieces.row_length == row_length and len(capture.pieces) == (20 if row_length else 1)
    for start, stop in ((155, 161), (29, 31), (599, 600), (0, 600)):
        np.testing.assert_array_equal(capture[start:stop], BURSTS.ravel()[start:stop])


def test_a_tall_narrow_matrix_has_a_channel_a_column(save):
    for stored in (BURSTS.reshape(200, 3), BURSTS.real.reshape(300, 2)):
        capture = open_capture(save(x=stored), channel=1)
        assert capture.channels == stored.shape[1] and capture[:].tolist() == stored[:, 1].tolist()


def test_rate_and_frequency_beside_the_samples_and_a_decoy(save):
    capture = open_capture(save(ts=np.arange(600) / 5e6, rx=signal(), sampleRate=7.68e6, cntrFreq=3.56e9, gain=3))
    assert (capture.variable, capture.sample_rate, capture.center_frequency) == ("rx", 7.68e6, 3.56e9)
    assert open_capture(save(t=np.arange(600) / 5e6, y=signal().real)).sample_rate == 5e6


def test_several_candidates_are_listed(save):
    name = save(first=signal(), second=signal(seed=1).real)
    for wanted in (None, "third"):
        with pytest.raises(FileError, match=r"--variable from first \(.*600\), second"):
            open_capture(name, variable=wanted)
    assert open_capture(name, variable="second")[:].tolist() == signal(seed=1).real.tolist()


@pytest.mark.parametrize(
    "names", [("I", "Q"), ("I_data", "Q_data"), ("rxI", "rxQ"), ("x_real", "x_imag"), ("xr", "xi"), ("Re", "Im")]
)
def test_i_and_q_in_two_variables(save, names):
    parts = {names[1]: BURSTS.imag.astype(float), names[0]: BURSTS.real}
    capture = open_capture(save(**parts, labels=np.arange(20) % 2, fs=1e6))
    assert capture[:].tolist() == signal().tolist() and (capture.sample_rate, len(capture.annotations)) == (1e6, 20)


def test_any_two_variables_as_i_and_q(save):
    name = save(a=signal().real, b=signal().imag)
    with pytest.raises(FileError, match="--variable A,B"):
        open_capture(name)
    assert open_capture(name, variable="a,b")[:].tolist() == signal().tolist()


LONG = signal(16 * 256).reshape(16, 256)
LAID_OUT = {
    "iq,samples": pairs(LONG.ravel()).T,
    "iq,bursts,samples": np.stack([LONG.real, LONG.imag]),
    "bursts,iq*samples": np.hstack([LONG.real, LONG.imag]),
    "samples,bursts": LONG.reshape(4, 1024).T,
    "samples,iq,bursts": pairs(LONG.reshape(4, 1024)).transpose(1, 2, 0)[:, :, None],
    "samples,iq": np.column_stack([np.arange(4096) / 1e6, pairs(LONG.ravel())]),
    "samples,channels*iq": np.hstack([pairs(LONG.ravel()), 0 * pairs(LONG.ravel())]),
}


@pytest.mark.parametrize("layout", LAID_OUT)
def test_a_layout_that_the_file_cannot_say_is_asked_for(save, layout, monkeypatch):
    monkeypatch.setattr(arrays, "_BLOCK_SAMPLES", 100)
    name = save(x=LAID_OUT[layout])
    with pytest.raises(FileError, match=re.escape(f"--layout '{layout}'")):
        open_capture(name)
    capture = open_capture(name, layout=layout)
    for start, stop in ((1000, 1030), (0, 4096)):
        np.testing.assert_array_equal(capture[start:stop], LONG.ravel()[start:stop])


@given(st.permutations(["bursts", "samples", "channels", "iq"]), st.integers(0, 3), st.sampled_from("CF"))
def test_any_layout(roles, joint, order):
    values = pairs(signal(3 * 50 * 4).reshape(3, 50, 4))
    stored = values.transpose([["bursts", "samples", "channels", "iq"].index(role) for role in roles])
    if "iq" in roles[joint : joint + 2] and joint < 3:
        stored = stored.reshape(*stored.shape[:joint], -1, *stored.shape[joint + 2 :])
        roles[joint : joint + 2] = ["*".join(roles[joint : joint + 2])]
    np.save("a.npy", np.array(stored, order=order))
    capture = open_capture("a.npy", layout=",".join(roles), channel=2)
    assert capture.pieces.row_length == 50 and pairs(capture[:]).tolist() == values[:, :, 2].reshape(-1, 2).tolist()


@pytest.mark.parametrize("layout", ["samples", "bursts,samples,iq", "samples,iq", "bursts,samples*iq"])
def test_a_layout_that_does_not_fit(layout):
    np.save("a.npy", BURSTS)
    with pytest.raises(FileError, match="does not fit --layout"):
        open_capture("a.npy", layout=layout)


def smooth_noise(shape, width):
    values = np.random.default_rng(0).normal(size=(*shape, 2)) @ (1, 1j)
    return scipy.signal.lfilter(np.hanning(width + 2), 1, values)


@pytest.mark.parametrize(
    "stored",
    [
        np.hstack([smooth_noise((8, 300), 6).real, smooth_noise((8, 300), 6).imag]),
        np.hstack([part(np.exp(1j * np.angle(smooth_noise((8, 300), 1)))) for part in (np.real, np.imag)]),
        pairs(smooth_noise((8, 300), 6)).reshape(8, -1),
        pairs(smooth_noise((300,), 6)).ravel(),
        smooth_noise((400, 200), 6).T,
        smooth_noise((3, 20, 200), 6).T,
        pairs(smooth_noise((30, 200), 6)).transpose(1, 2, 0),
        np.exp(1j * np.pi * (np.arange(256)[:, None] ** 2 / 128 + 2 * np.random.default_rng(0).random(100))),
    ],
    ids=[
        "halves",
        "steady envelope",
        "in turn",
        "a vector in turn",
        "columns",
        "pages of columns",
        "I and Q in columns",
        "columns of chirps",
    ],
)
def test_values_that_suggest_another_layout(stored):
    np.save("a.npy", stored)
    with pytest.raises(FileError, match="--layout"):
        open_capture("a.npy")


@given(st.integers(1, 20), st.floats(0.01, 0.45), st.sampled_from([2, 8, 300]), st.sampled_from([0, 100]))
def test_real_bursts_are_not_questioned(width, frequency, count, onset):
    time, random = np.arange(200), np.random.default_rng(width)
    tones = np.cos(2 * np.pi * (frequency * time + random.random((count, 1)))) * (time >= onset)
    for rows in (smooth_noise((count, 240), width).real[:, 40:], tones + random.normal(0, 0.01, tones.shape)):
        np.savez("a.npz", x=rows, **({"labels": ["a", "b"]} if count == 2 else {}))
        assert open_capture("a.npz").pieces.row_length == 200


@pytest.mark.parametrize("name", ["can", "ft8", "wifi-30", "wifi-places"])
def test_real_matrices_are_not_questioned(data, name):
    for part in ("known", "later"):
        rows = np.load(data / "arrays" / f"{name}-{part}.npz")["x"]
        for stored in (rows, rows.real, rows.imag, abs(rows)):
            np.save("a.npy", stored)
            assert open_capture("a.npy").pieces.row_length == rows.shape[1]


def test_labels_or_time_show_that_bursts_are_columns(save):
    capture = open_capture(save(x=LONG.T, labels=np.arange(16) % 3))
    assert capture[:].tolist() == LONG.ravel().tolist() and capture.annotations[4] == Span(1024, 256, "1")
    capture = open_capture(save(x=LONG.T, t=np.arange(256) / 1e6))
    assert (capture.pieces.row_length, capture.sample_rate) == (256, 1e6)


def test_labels_show_that_matlab_has_a_burst_a_page(save):
    capture = open_capture(save(x=pairs(LONG).transpose(1, 2, 0)[:, :, None], labels=np.arange(16) % 3))
    assert capture[:].tolist() == LONG.ravel().tolist() and capture.annotations[4] == Span(1024, 256, "1")


@pytest.mark.parametrize("axis", [0, 1])
def test_time_beside_the_samples_is_not_i(save, axis):
    capture = open_capture(save(x=np.stack([np.arange(600) / 2e6, signal().real], axis)))
    assert capture[:].tolist() == signal().real.tolist() and capture.sample_rate == 2e6


def test_a_tall_matlab_matrix_is_not_guessed():
    scipy.io.savemat("a.mat", {"x": smooth_noise((300, 100), 1)})
    with pytest.raises(FileError, match="a burst in each column"):
        open_capture("a.mat")


def test_a_jump_in_a_time_axis_is_a_gap(save):
    times = (np.arange(600) + 1000 * (np.arange(600) >= 400)) / 1e6
    assert open_capture(save(x=signal(), t=times)).pieces.starts.tolist() == [0, 400]


@pytest.mark.parametrize("name", ["v6.mat", "v7.mat", "v73.mat"])
def test_a_cell_array_has_a_burst_a_cell(name):
    bursts = np.split(signal(), np.arange(1, 20) * 20 + np.arange(19))
    cells = np.empty((1, 20), object)
    cells[0, :] = bursts
    WRITERS[name](name, packet_log=bursts if name == "v73.mat" else cells, labels=np.arange(20) % 2)
    capture = open_capture(name)
    assert capture[:].tolist() == signal().tolist() and capture.pieces.are_rows
    assert [(span.length, span.label) for span in capture.annotations] == [
        (len(bursts[n]), str(n % 2)) for n in range(20)
    ]


@pytest.mark.parametrize(
    ("labels", "texts"),
    [
        (np.arange(20) % 2, "01"),
        (np.arange(20.0) % 2 + 1, "12"),
        (np.eye(2)[np.arange(20) % 2], "01"),
        (["a", "caf\u00e9"] * 10, ["a", "caf\u00e9"]),
    ],
    ids=["integers", "floats", "one-hot", "text"],
)
def test_a_vector_of_labels(save, labels, texts):
    capture = open_capture(save(X=BURSTS, y=labels, snr=np.linspace(3, 9, 20) ** 2, groups=np.arange(20) // 10))
    assert capture.annotations == [Span(30 * row, 30, texts[row % 2], str(row // 10)) for row in range(20)]


def test_labels_that_do_not_fit_the_rows(save):
    with pytest.raises(FileError, match="20 bursts"):
        _ = open_capture(save(x=BURSTS, labels=np.arange(19) % 2), variable="x").annotations


@pytest.mark.parametrize(("bursts", "labels"), [("X_train", "y_train"), ("a", "a_labels"), ("data", "labels")])
def test_labels_in_a_file_beside_the_array(bursts, labels):
    np.save(bursts, BURSTS)
    np.save(labels, ["a", "b"] * 10)
    (source,) = find_sources(".")
    assert [span.label for span in source.open().annotations] == ["a", "b"] * 10 and len(source.open().files) == 2
    (source,) = find_sources(f"{bursts}.npy", labels=f"{labels}.npy")
    assert source.labels[19][:3] == ("b", 570, 30)


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [("u1", [-1, -0.5]), (">i2", [0, 2**-9]), ("i8", [0, 64]), ("f2", [0, 64]), (">c16", [0, 64]), ("g", [0, 64])],
)
def test_element_types(dtype, expected):
    np.save("a.npy", np.array([0, 64], dtype))
    assert open_capture("a.npy")[:].tolist() == expected


@pytest.mark.parametrize(
    "fields", [[("r", "<i2"), ("i", "<i2")], [("imag", "<i2"), ("real", "<i2")], [("I", ">i2"), ("Q", ">i2")]]
)
def test_compound_types(fields):
    stored = np.zeros(20, fields)
    stored[next(name for name, _ in fields if name in ("r", "real", "I"))] = 16384
    write_hdf5("a.h5", x=stored)
    assert open_capture("a.h5")[:].tolist() == [0.5] * 20


def test_large_members_of_an_archive_are_read_in_place():
    np.savez("a.npz", note=np.zeros(3), iq=signal(200_000))
    capture = open_capture("a.npz")
    assert not isinstance(capture.store, arrays.ArrayStore) and np.array_equal(capture[:], signal(200_000))


def test_an_array_that_is_cut_short():
    for stored, kept in ((BURSTS.ravel(), 590), (BURSTS, 570)):
        np.save("a.npy", stored)
        with pytest.warns(GpufpWarning, match="cut short"):
            capture = open_capture(write("a.npy", Path("a.npy").read_bytes()[:-75]))
        assert capture[:].tolist() == BURSTS.ravel()[:kept].tolist()
    np.save("a.npy", np.asfortranarray(BURSTS))
    with pytest.raises(FileError, match="cut short"):
        open_capture(write("a.npy", Path("a.npy").read_bytes()[:-75]))


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled():
    np.save("a.npy", np.array([Trap()] * 20))
    np.savez("b.npz", x=BURSTS, labels=np.array([Trap()] * 20))
    for name in ("a.npy", "b.npz"):
        with pytest.raises(FileError, match="pickle"):
            _ = open_capture(name).annotations
    assert not Path("unpickled").exists()


def test_the_limit_on_unpacking(monkeypatch):
    monkeypatch.setattr(unpacking, "MOST_UNPACKED_BYTES", 1000)
    for name in ("packed.npz", "v7.mat"):
        WRITERS[name](name, x=signal())
        with pytest.raises(FileError, match="past the limit"):
            open_capture(name)[:1]


def test_a_changed_file_is_unpacked_again():
    for seed in range(2):
        np.savez_compressed("a.npz", x=signal(20_000, seed))
        assert np.array_equal(open_capture("a.npz")[:], signal(20_000, seed))


def test_hdf5_never_reads_another_file():
    write_hdf5("secret.h5", x=signal())
    layout = h5py.VirtualLayout((600,), np.complex64)
    layout[:] = h5py.VirtualSource("secret.h5", "x", (600,))
    with h5py.File("a.h5", "w") as file:
        file["link"] = h5py.ExternalLink("secret.h5", "x")
        file.create_dataset("stored", (600,), np.complex64, external=[(str(write("secret.cf32", signal())), 0, 4800)])
        file.create_virtual_dataset("mapped", layout)
    for name, cause in (("link", "no one array"), ("stored", "other files"), ("mapped", "other files")):
        with pytest.raises(FileError, match=cause):
            open_capture("a.h5", variable=name)[:]


def test_a_huge_hdf5_array_that_was_never_written():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", (10**15,), np.float32, chunks=(1024,))
    with pytest.raises(FileError, match="never written"):
        open_capture("a.h5")[:1]


def test_a_damaged_hdf5_type_is_not_read():
    odd = h5py.h5t.IEEE_F32LE.copy()
    odd.set_ebias(255)
    compound = h5py.h5t.create(h5py.h5t.COMPOUND, 8)
    compound.insert(b"r", 0, odd)
    compound.insert(b"i", 4, h5py.h5t.IEEE_F32LE)
    with h5py.File("a.h5", "w") as file:
        h5py.h5d.create(file.id, b"x", compound, h5py.h5s.create_simple((600,)))
    with pytest.raises(FileError, match=r"a\.h5: is not a readable"):
        open_capture("a.h5")


@pytest.mark.parametrize("chunks", [(3, 2, 7), (1, 5, 30), (4, 1, 1), (1, 1, 9)])
def test_hdf5_chunks_of_any_shape(chunks, monkeypatch):
    monkeypatch.setattr(arrays, "_BLOCK_SAMPLES", 5)
    monkeypatch.setattr(arrays, "_MOST_BLOCK_SAMPLES", 320)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", data=BURSTS.reshape(4, 5, 30), chunks=chunks)
    capture = open_capture("a.h5")
    for start in range(590, 0, -37):
        assert capture[start : start + 10].tolist() == BURSTS.ravel()[start : start + 10].tolist()


@pytest.mark.parametrize("compressed", [False, True])
def test_matlab_structs(compressed):
    scipy.io.savemat("a.mat", {"run": {"rx": {"iq": signal()}, "Fs": 2e6, "by": "me"}}, do_compression=compressed)
    for wanted in (None, "run.rx.iq", "iq"):
        capture = open_capture("a.mat", variable=wanted)
        assert capture[:].tolist() == signal().tolist() and capture.sample_rate == 2e6


def test_matlab_big_endian_doubles_stored_as_bytes():
    flags, shape = struct.pack(">IIII", 6, 8, 6, 0), struct.pack(">IIii", 5, 8, 1, 16)
    body = flags + shape + struct.pack(">HH4s", 1, 1, b"x") + struct.pack(">II", 2, 16) + bytes(range(200, 216))
    packed = zlib.compress(struct.pack(">II", 14, len(body)) + body)
    data = b"MATLAB 5.0".ljust(124) + b"\x01\x00MI" + struct.pack(">II", 15, len(packed)) + packed
    expected = scipy.io.loadmat(io.BytesIO(data))["x"].ravel().tolist()
    assert open_capture(write("a.mat", data))[:].tolist() == expected == list(range(200, 216))


def test_real_matlab_files_agree_with_scipy_and_h5py(data):
    path = data / "formats" / "txPluto1_rxPluto0_txfile50_1.mat"
    np.testing.assert_array_equal(open_capture(path)[:], scipy.io.loadmat(path)["rxdata"].ravel())
    with h5py.File(data / "formats" / "testfile2.mat", locking=False) as file:
        expected = file["#refs#/B"][()].view(np.complex128).T.ravel()
    np.testing.assert_allclose(open_capture(data / "formats" / "testfile2.mat", variable="B")[:], expected, rtol=1e-6)
