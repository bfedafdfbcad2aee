import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from gpufp.captures import Annotation, Span, archives, open_capture, write_annotations, write_sigmf_meta
from gpufp.captures.sigmf_metadata import MOST_METADATA_BYTES
from gpufp.dataset.sources import find_sources
from gpufp.errors import FileError, GpufpWarning
from tests.captures.files import (
    SIGMF_TYPES,
    core,
    quantised,
    signal,
    write,
    write_archive,
    write_every_format,
    write_sigmf,
)


@pytest.fixture
def sigmf():
    return pytest.importorskip("sigmf")


@pytest.mark.parametrize("name", SIGMF_TYPES)
def test_every_type_agrees_with_sigmf_python(sigmf, name):
    meta = write_sigmf("a", quantised(signal(), name), name)
    samples = open_capture(meta)[:]
    np.testing.assert_allclose(samples, signal() if name[0] == "c" else signal().real, atol=2**-7)
    np.testing.assert_allclose(samples, sigmf.fromfile(meta, skip_checksum=True).read_samples(), atol=2e-7)


def test_the_least_metadata():
    write("a.sigmf-data", signal())
    write("a.sigmf-meta", '\ufeff{"global": {"core:datatype": "cf32"}, "captures": []}')
    for name in ("a.sigmf-meta", "a.sigmf-data", "a.sigmf"):
        capture = open_capture(name)
        assert capture[:].tolist() == signal().tolist()
        assert (capture.sample_rate, capture.center_frequency, capture.annotations) == (None, None, [])
        assert [path.name for path in capture.files] == ["a.sigmf-meta", "a.sigmf-data"]


@pytest.mark.parametrize("name", ["cu8", "ci16_le", "cf32_le", "cf64_be"])
def test_channels_interleave(name):
    channels = [signal(seed=seed) for seed in range(3)]
    meta = write_sigmf("a", quantised(np.stack(channels, axis=1), name), name, num_channels=3)
    for number, samples in enumerate(channels):
        np.testing.assert_allclose(open_capture(meta, channel=number)[5:], samples[5:], atol=2**-7)
    with pytest.raises(FileError, match="3 channels"):
        open_capture(meta, channel=3)


def test_header_bytes_add_up_and_trailing_bytes_are_left():
    samples = signal()
    data = b"h" * 5 + samples[:100].tobytes() + b"h" * 11 + samples[100:].tobytes() + b"t" * 3
    captures = [core(sample_start=0, header_bytes=5), core(sample_start=100, header_bytes=11), core(sample_start=200)]
    meta = write_sigmf("a", data, captures=captures, trailing_bytes=3, dataset="a.dat")
    for name in (meta, "a.dat"):
        capture = open_capture(name)
        assert capture[:].tolist() == samples.tolist() and capture[99:101].tolist() == samples[99:101].tolist()
        assert len(capture.pieces) == 1
    assert [source.name for source in find_sources(".")] == ["a.sigmf-meta"]


def test_gaps_and_retunes_make_pieces():
    captures = [
        core(sample_start=0, frequency=1e6, global_index=1000),
        core(sample_start=100, frequency=1e6, global_index=1100),
        core(sample_start=200, frequency=1e6, global_index=1300),
        core(sample_start=300, frequency=2e6, global_index=1400),
        core(sample_start=400),
    ]
    pieces = open_capture(write_sigmf("a", signal(), captures=captures)).pieces
    assert list(pieces) == [(0, 200, 1e6), (200, 300, 1e6), (300, 400, 2e6), (400, 600, None)]
    assert pieces.stops.tolist() == [200, 300, 400, 600] and not pieces.are_rows
    moved = open_capture("a.sigmf-meta", center_frequency=11e6).pieces
    assert moved.center_frequencies[:3].tolist() == [11e6, 11e6, 12e6]


def test_a_gap_after_a_capture_with_no_global_index():
    captures = [core(sample_start=0), core(sample_start=100, global_index=150)]
    assert open_capture(write_sigmf("a", signal(), captures=captures)).pieces.starts.tolist() == [0, 100]


@pytest.mark.parametrize("base", [0, 5000])
def test_indices_with_or_without_the_offset(base):
    captures = [core(sample_start=base, frequency=1), core(sample_start=base + 300, frequency=2)]
    annotations = [core(sample_start=base + 10, sample_count=5)]
    capture = open_capture(write_sigmf("a", signal(), captures=captures, annotations=annotations, offset=5000))
    assert capture.pieces.starts.tolist() == [0, 300] and capture.annotations == [Span(10, 5)]


def test_annotations():
    captures = [core(sample_start=0, frequency=100e6), core(sample_start=300, frequency=200e6)]
    annotations = [
        core(sample_start=310, sample_count=20, label="b", freq_lower_edge=200.1e6, freq_upper_edge=200.2e6),
        core(sample_start=250, label="to the retune"),
        core(sample_start=400.0, sample_count=10, label=7, freq_lower_edge=-2e3, freq_upper_edge=3e3),
    ]
    capture = open_capture(write_sigmf("a", signal(), captures=captures, annotations=annotations, sample_rate=1e6))
    assert capture.annotations == [
        Span(250, 50, "to the retune"),
        Span(310, 20, "b", None, 1e5, 2e5),
        Span(400, 10, "7", None, -2e3, 3e3),
    ]


def test_data_that_is_cut_short():
    annotations = [core(sample_start=90, sample_count=20), core(sample_start=200, sample_count=20)]
    captures = [core(sample_start=0), core(sample_start=150, frequency=1, header_bytes=4)]
    meta = write_sigmf("a", signal(100), captures=captures, annotations=annotations)
    with pytest.warns(GpufpWarning, match="cut short at 100"):
        capture = open_capture(meta)
    with pytest.warns(GpufpWarning, match="2 annotations run past"):
        assert capture.annotations == [Span(90, 10)] and list(capture.pieces) == [(0, 100, None)]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("dataset", name) for name in ("../secret.cf32", "/secret.cf32", "..\\secret.cf32", "C:secret", "..", "a/b")),
        *(("sample_rate", rate) for rate in (0, -1, "fast", True, [1], float("nan"), 10**400)),
        *(("num_channels", count) for count in (0, 1.5, 10**9)),
        ("datatype", "cf128"),
        ("trailing_bytes", -1),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_field_is_named(field, value):
    write("secret.cf32", signal())
    write("in/a.sigmf-data", signal())
    meta = write("in/a.sigmf-meta", json.dumps({"global": core(datatype="cf32_le") | {f"core:{field}": value}}))
    with pytest.raises(FileError, match=f"a.sigmf-meta: core:{field}"):
        open_capture(meta)


def test_half_a_pair():
    with pytest.raises(FileError, match=r"no a\.sigmf-meta"):
        open_capture(write("a.sigmf-data", signal()))
    with pytest.raises(FileError, match=r"b\.sigmf-data is missing"):
        open_capture(write("b.sigmf-meta", '{"global": {"core:datatype": "cu8"}}'))


def test_limits_of_metadata():
    with pytest.raises(FileError, match="limit of 64 levels"):
        open_capture(write("a.sigmf-meta", '{"global": ' + "[" * 1_000_000))
    assert len(open_capture(write_sigmf("b", signal(), description='\\"' + "[{" * 100))) == 600
    with write("a.sigmf-meta", "{").open("r+b") as file:
        file.truncate(MOST_METADATA_BYTES + 1)
    with pytest.raises(FileError, match="limit of 256 MiB"):
        open_capture("a.sigmf-meta")


def test_an_archive_of_several_recordings():
    write_archive("set.sigmf", {"b": signal(seed=1), "a": signal()})
    with pytest.raises(FileError, match="2 recordings: a/a, b/b"):
        open_capture("set.sigmf")
    assert open_capture("set.sigmf", variable="b")[:].tolist() == signal(seed=1).tolist()
    captures = [source.open() for source in find_sources("set.sigmf")]
    assert [capture.name for capture in captures] == ["set.sigmf#a/a", "set.sigmf#b/b"]
    assert captures[0][:].tolist() == signal().tolist()


def test_an_archive_from_sigmf_python(sigmf):
    sigmf.fromfile(write_sigmf("a", signal(), sample_rate=5e3), skip_checksum=True).archive("theirs.sigmf")
    capture = open_capture("theirs.sigmf")
    assert capture[:].tolist() == signal().tolist() and capture.sample_rate == 5e3


def test_a_link_in_an_archive_is_not_followed():
    meta = write_sigmf("a", signal())
    link = tarfile.TarInfo("a.sigmf-data")
    link.type, link.linkname = tarfile.SYMTYPE, str(Path("a.sigmf-data").absolute())
    with tarfile.open("b.sigmf", "w") as archive:
        archive.add(meta)
        archive.addfile(link)
    with pytest.raises(FileError, match="not a plain file"):
        open_capture("b.sigmf")


def test_limits_of_archives(monkeypatch):
    header = tarfile.TarInfo("pax")
    header.type, header.size = tarfile.XHDTYPE, 2**32
    with pytest.raises(FileError, match="impossible size"):
        open_capture(write("a.sigmf", header.tobuf(tarfile.GNU_FORMAT)))
    monkeypatch.setattr(archives, "MOST_MEMBERS", 3)
    with tarfile.open("b.sigmf", "w") as archive:
        for number in range(4):
            archive.addfile(tarfile.TarInfo(str(number)), io.BytesIO())
    with pytest.raises(FileError, match="limit of 3 members"):
        open_capture("b.sigmf")


def test_collections():
    for name in "ab":
        write_sigmf(f"set/{name}", signal())
    write("set/all.sigmf-collection", json.dumps({"collection": core(streams=[{"name": "a"}, ["b", "hash"]])}))
    for given in ("set/all.sigmf-collection", "set"):
        assert [source.path.name for source in find_sources(given)] == ["a.sigmf-meta", "b.sigmf-meta"]
    assert open_capture("set/all.sigmf-collection", variable="b").path.name == "b.sigmf-meta"
    with pytest.raises(FileError, match="bare name"):
        open_capture(write("c.sigmf-collection", json.dumps({"collection": core(streams=[{"name": "set/a"}])})))


def test_new_metadata_is_valid_and_reads_back(sigmf):
    write("a.sigmf-data", quantised(signal(), "ci16_le"))
    spans = [Span(300, 50, "\u00e9", "day-1", -1e3, 2e3), Span(np.int64(5), 10)]
    meta = write_sigmf_meta("a", dtype="cs16", sample_rate=1e6, center_frequency=1e8, annotations=spans, extra={"a": 1})
    theirs = sigmf.fromfile(meta)
    theirs.validate()
    assert theirs.get_annotations()[1]["core:freq_lower_edge"] == 1e8 - 1e3
    assert open_capture(meta).annotations == spans[::-1]


def test_annotations_of_any_capture_are_valid(sigmf):
    capture = open_capture(write("in/a_433M_250k.cu8", quantised(signal(), "cu8")))
    verdict = Annotation(5, 100, "b", low=np.float32(-10), high=20, extra={"novelty": np.float32(0.5), "snr": np.nan})
    theirs = sigmf.fromfile(write_annotations(capture, "in/marks", [verdict]))
    theirs.validate()
    edges = {"freq_lower_edge": 433e6 - 10, "freq_upper_edge": 433e6 + 20}
    assert theirs.get_annotations() == [
        core(sample_start=5, sample_count=100, label="b", **edges) | {"gpufp:novelty": 0.5}
    ]
    assert [source.path for source in find_sources("in")] == [capture.path]


def test_annotations_open_with_their_samples(sigmf):
    pytest.importorskip("h5py")
    formats = write_every_format(signal())
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    # One name for all, so that each link is replaced in its turn.
    for capture in [*map(open_capture, formats), open_capture("a.cs16", swap_iq=True)]:
        meta = write_annotations(capture, "marks/a", [Span(5, 100, "b")])
        assert not {"core:dataset", "core:metadata_only"} & set(json.loads(meta.read_text())["global"])
        np.testing.assert_allclose(sigmf.fromfile(meta).read_samples(), capture[:], atol=1e-6)
        ours = open_capture(meta)
        assert (ours[:].tolist(), ours.datetime) == (capture[:].tolist(), capture.datetime)
        is_bare = capture.format == "raw" and not capture.sample_type.q_first
        assert Path("marks/a.sigmf-data").is_symlink() == is_bare
    assert all(path.read_bytes() == data for path, data in before.items())


def test_samples_put_beside_our_annotations_are_never_replaced():
    capture = open_capture(write("a.cf32", signal()))
    write_annotations(capture, "marks", [])
    Path("a.cf32").rename("marks.sigmf-data")
    with pytest.raises(FileError, match="another folder"):
        write_annotations(open_capture(write("b.cf32", signal(9))), "marks", [])
    assert len(open_capture("marks.sigmf-meta")) == 600


@pytest.mark.parametrize(
    ("data", "meta", "fields"),
    [
        ("a.cf32", "a", {"dataset": "a.cf32"}),
        ("a.cs16", "a.cs16", {"dataset": "a.cs16"}),
        ("a.sigmf-data", "a.sigmf-data", {}),
        ("a.cfile", "a", {}),
        ("a.bin", "a.bin", {}),
    ],
)
def test_metadata_is_found_from_either_file(data, meta, fields):
    write(data, signal())
    meta = write(f"{meta}.sigmf-meta", json.dumps({"global": core(datatype="cf32_le", sample_rate=5, **fields)}))
    assert [(len(open_capture(name)), open_capture(name).sample_rate) for name in (data, meta)] == [(600, 5)] * 2
    assert len(find_sources(".")) == 1


def test_a_namesakes_metadata_is_not_applied():
    write_sigmf("a", signal(), sample_rate=5)
    assert open_capture(write("a.cs16", bytes(40))).sample_rate is None


def test_a_data_set_with_a_header_that_the_metadata_leaves_out():
    with pytest.raises(FileError, match="is a NumPy file"):
        np.save(stream := io.BytesIO(), signal())
        open_capture(write_sigmf("a", stream.getvalue(), "ci16_le"))


@pytest.mark.parametrize("gain", [1e-6, 1, 3e4])
def test_floats_of_the_other_width(gain):
    singles = (gain * signal()).astype("c8")
    with pytest.warns(GpufpWarning, match="are cf32_le"):
        assert open_capture(write_sigmf("a", singles, "cf64_le"))[:].tolist() == singles.tolist()
    for doubles in (singles.astype("c16"), singles.astype("c16") / 3, singles.astype("c16").round(3)):
        np.testing.assert_allclose(open_capture(write_sigmf("a", doubles, "cf64_le"))[:], doubles, rtol=1e-6)
    with pytest.raises(FileError, match="type is probably wrong"):
        open_capture(write("a.cf64", singles))


def test_oracle():
    write("a.sigmf-data", signal().astype("c16"))
    inner = {"global": core(datatype="cf32"), "captures": [{"frequency": 2.45e9}]}
    inner["annotations"] = [core(sample_start=0, sample_count=600, description="x310")]
    with pytest.warns(GpufpWarning, match="are cf64_le"):
        capture = open_capture(write("a.sigmf-meta", json.dumps({"version": "0.02", "_metadata": inner})))
    assert capture[:].tolist() == signal().tolist()
    assert (capture.center_frequency, capture.annotations) == (2.45e9, [Span(0, 600, "x310")])


def test_labels_that_look_alike():
    marks = [core(sample_start=0, label=label) for label in ("caf\u00e9 1", "cafe\u0301\u00a01\0", "CAF\u00c9 1")]
    with pytest.warns(GpufpWarning, match="count as two labels"):
        assert (
            len({span.label for span in open_capture(write_sigmf("a", signal(), annotations=marks)).annotations}) == 2
        )


def test_annotations_never_replace_the_users_files():
    meta = write_sigmf("a", signal())
    before, capture = meta.read_bytes(), open_capture(meta)
    with pytest.raises(FileError, match="never replace"):
        write_annotations(capture, "a", [])
    assert meta.read_bytes() == before
    write_annotations(capture, "out/a", [])
    assert "sample_count" in write_annotations(capture, "out/a", [Span(1, 2)]).read_text()
    with pytest.raises(FileError, match="never replace"):
        write_annotations(capture, "out/a", [], overwrite=False)
