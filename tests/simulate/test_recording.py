import json
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufp.captures import open_capture
from gpufp.cli import main
from gpufp.errors import FileError, UsageError
from gpufp.simulate import Channel, make_emitters, write_capture


def annotations(meta):
    return json.loads(meta.read_text())["annotations"]


def span(annotation):
    return slice(annotation["core:sample_start"], annotation["core:sample_start"] + annotation["core:sample_count"])


@pytest.mark.parametrize("waveform", ["iridium", "qpsk", "transient"])
def test_annotations_hold_all_the_signal_and_nothing_else(tmp_path, waveform):
    written = write_capture(tmp_path / "a", 3, bursts=40, waveform=waveform, channel=Channel(snr_db=np.inf))
    x, marks = np.fromfile(written.data, np.complex64), annotations(written.meta)
    assert (len(x), len(marks)) == (written.samples, written.bursts)
    assert Counter(mark["core:label"] for mark in marks) == {f"emitter-0{n}": 40 for n in (1, 2, 3)}
    marked = np.zeros(len(x), bool)
    for mark in marks:
        marked[span(mark)] = True
    assert not x[~marked].any()
    assert np.mean(x[marked] != 0) > 0.999
    assert marked.mean() == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize("dtype", ["cf32", "rf32"])
def test_each_burst_lies_in_its_annotated_band(tmp_path, dtype):
    options = {"carriers": 3, "sample_rate": 1e6, "center_frequency": 4e8, "channel": Channel(doppler=1), "bursts": 6}
    written = write_capture(tmp_path / "a", 3, dtype=dtype, **options)
    x = open_capture(written.meta)[:]
    for mark in annotations(written.meta):
        power = np.abs(np.fft.fft(x[span(mark)])) ** 2
        hertz = np.fft.fftfreq(len(power), 1e-6)
        hertz = 4e8 + (hertz if dtype == "cf32" else np.abs(hertz))
        inside = (hertz >= mark["core:freq_lower_edge"]) & (hertz <= mark["core:freq_upper_edge"])
        assert power[inside].sum() > 0.97 * power.sum()


def test_labels_name_the_emitter_and_a_later_capture_keeps_them(tmp_path):
    emitters = make_emitters(4, spread=3)
    for count, seed in ((3, 0), (4, 1)):
        written = write_capture(tmp_path / f"{seed}", emitters[:count], bursts=5, waveform="transient", seed=seed)
        x, offsets = open_capture(written.meta)[:], {emitter.name: emitter.carrier_offset for emitter in emitters}
        for mark in annotations(written.meta):
            phase = np.unwrap(np.angle(x[span(mark)][400:-20]))
            found = np.polyfit(np.arange(len(phase)) / 10, phase / (2 * np.pi), 1)[0]
            assert found == pytest.approx(offsets[mark["core:label"]], abs=0.008)


def test_overlapping_bursts_never_share_a_carrier(tmp_path):
    marks = annotations(write_capture(tmp_path / "a", 5, bursts=8, carriers=3, overlap=True, duty=0.75).meta)
    assert len(marks) == 40
    pairs = [(a, b) for n, a in enumerate(marks) for b in marks[n + 1 :] if span(b).start < span(a).stop]
    assert len(pairs) >= 39
    assert all(a["core:freq_lower_edge"] != b["core:freq_lower_edge"] for a, b in pairs)


@pytest.mark.parametrize(
    ("dtype", "step"), [("cu8", 2**-7), ("cs8", 2**-7), ("ci16_be", 2**-15), ("cu32", 1e-6), ("cf64", 0)]
)
def test_every_type_holds_the_same_samples(tmp_path, dtype, step):
    exact, stored = (open_capture(write_capture(tmp_path / t, bursts=2, dtype=t).meta)[:] for t in ("cf32", dtype))
    np.testing.assert_allclose(stored.view(np.float32), exact.view(np.float32), atol=0.51 * step, rtol=0)
    assert 0.3 < np.abs(exact).max() < 1


def test_impulses_clip_and_do_not_wrap(tmp_path):
    options = {"bursts": 2, "channel": Channel(snr_db=0, alpha=1.1)}
    exact, stored = (open_capture(write_capture(tmp_path / t, dtype=t, **options).meta)[:] for t in ("cf32", "cu8"))
    assert np.abs(exact).max() > 2
    np.testing.assert_allclose(stored.view(np.float32), exact.view(np.float32).clip(-1, 1), atol=0.01)


def test_the_reference_library_reads_it(tmp_path):
    sigmf = pytest.importorskip("sigmf")
    written = write_capture(tmp_path / "a", bursts=2, dtype="cs16", channel=Channel(snr_db=np.inf))
    recording = sigmf.fromfile(str(written.meta))
    recording.validate()
    np.testing.assert_array_equal(recording.read_samples(), open_capture(written.meta)[:])


@given(st.integers(1, 60_000), st.floats(0.05, 0.75), st.floats(5e4, 5e5))
def test_any_length_is_exact_and_cuts_no_burst(tmp_path_factory, samples, duty, rate):
    written = write_capture(tmp_path_factory.mktemp("any") / "a", samples=samples, duty=duty, sample_rate=rate)
    assert written.data.stat().st_size == 8 * samples
    assert all(span(mark).stop <= samples for mark in annotations(written.meta))


def test_threads_change_nothing_and_memory_stays_small(tmp_path, monkeypatch):
    contents = []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        tracemalloc.start()
        written = write_capture(tmp_path / threads, samples=10_000_000)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 25e6 * int(threads)
        contents.append((written.data.read_bytes(), written.meta.read_bytes()))
    assert contents[0] == contents[1]


@pytest.mark.parametrize("existing", ["a.sigmf-data", "a.sigmf-meta"])
@pytest.mark.parametrize("name", ["a", "a.sigmf-meta", "a.sigmf-data", "a.sigmf"])
def test_nothing_is_replaced_unless_asked(tmp_path, existing, name):
    (tmp_path / existing).write_text("mine")
    with pytest.raises(FileError, match="already exists"):
        write_capture(tmp_path / name, bursts=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert len(open_capture(write_capture(tmp_path / name, samples=99, overwrite=True).meta)) == 99


def test_an_interrupted_write_leaves_the_old_recording(tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    write_capture(tmp_path / "a", bursts=1)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(KeyboardInterrupt):
        write_capture(tmp_path / "a", seed=1, overwrite=True, progress=interrupt)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"samples": 10**15}, FileError, "GB are free"),
        ({"carriers": 7}, UsageError, "Raise the sample rate"),
        ({"sample_rate": 1e10}, UsageError, "samples apart"),
        ({"dtype": "int16"}, UsageError, "ci16"),
        ({"duty": 1}, UsageError, "duty is 1"),
    ],
)
def test_bad_settings_write_nothing(tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        write_capture(tmp_path / "a", **options)
    assert not list(tmp_path.iterdir())


def run(*arguments):
    with pytest.raises(SystemExit) as leaving:
        main(["simulate", *map(str, arguments)])
    return leaving.value.code


def test_the_command_writes_what_the_function_does(tmp_path, capsys):
    options = "--emitters 2 --bursts 3 --doppler 5e3 --snr 9 --seed 4 --emitter-seed 2 --no-annotate"
    assert run("-o", tmp_path / "new" / "a", *options.split()) == 0
    assert "wrote 6 bursts" in capsys.readouterr().err
    same = write_capture(
        tmp_path / "b", make_emitters(2, seed=2), bursts=3, channel=Channel(snr_db=9, doppler=0.2), seed=4
    )
    assert (tmp_path / "new" / "a.sigmf-data").read_bytes() == same.data.read_bytes()
    assert not annotations(tmp_path / "new" / "a.sigmf-meta")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o a --bursts 3 --samples 1e4", "give one of them"),
        ("-o a --samples inf", "whole number"),
        ("-o a --symbol-rate 0", "--symbol-rate is 0"),
        ("-o folder/", "names a folder"),
        ("-o .", "names a folder"),
        ("-o " + "long" * 100, "cannot be written"),
    ],
)
def test_the_command_explains_bad_options(tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.chdir(tmp_path)
    assert run(*options.split()) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
