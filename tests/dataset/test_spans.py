"""Which spans become rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpufp
from gpufp.dataset import Dataset, Options, remarks
from tests.bulk.making import noise, save, save_sigmf
from tests.dataset.signals import on_air, packet, spans_of, traffic


def mark(start, count, **fields):
    return {"sample_start": start, "sample_count": count, **fields}


@pytest.mark.parametrize(("fields", "label"), [({"comment": "gain 20"}, None), ({"label": "radio"}, "radio")])
@pytest.mark.parametrize("whole", [True, False])
def test_a_note_changes_nothing_and_a_wide_label_names_its_bursts(fields, label, whole):
    x, starts = traffic(4)
    spans = spans_of(save_sigmf("a", x, [mark(0, len(x) if whole else 24_000, **fields)]))
    np.testing.assert_allclose(spans.start, starts, atol=16)
    assert spans.label.tolist() == [label] * 2 + [label if whole else None] * 2


def test_a_label_about_one_burst_is_the_row_and_other_bursts_get_theirs():
    x, starts = traffic(4)
    marks = [
        mark(starts[0] - 100, 3200, label="loose"),
        mark(starts[1], 512, label="preamble"),
        mark(100, 300, label="faint"),
    ]
    spans = spans_of(save_sigmf("a", x, marks))
    assert list(zip(spans.start, spans.length, spans.label, strict=True))[:3] == [
        (100, 300, "faint"),
        (starts[0] - 100, 3200, "loose"),
        (starts[1], 512, "preamble"),
    ]
    np.testing.assert_allclose(spans.start[3:], starts[2:], atol=16)
    assert spans.label[3:].tolist() == [None, None]


def test_a_label_with_a_band_names_only_the_burst_in_it():
    x = on_air(60_000, [(20_000, packet(6000, -0.25, 32)), (21_000, packet(4000, 0.2, 32))])
    save("in/a.cf32", x)
    with open("in/labels.csv", "w") as file:  # noqa: PTH123
        file.write("file,label,start,length,frequency,bandwidth\na.cf32,upper,10000,30000,100200000,50000\n")
        file.write("a.cf32,lower,10000,30000,99750000,50000\n")
    spans = spans_of("in/a.cf32", labels="in/labels.csv", sample_rate=1e6, center_frequency=1e8)
    assert spans.label.tolist() == ["lower", "upper"]


@pytest.mark.parametrize("length", [2049, 5000, 40_000, 300_000])
@pytest.mark.parametrize("quiet", [0, 60])
def test_a_file_or_matrix_row_of_one_burst_is_one_row(length, quiet):
    x = on_air(length + 2 * quiet, [(quiet, packet(length, 0.05))])
    spans = spans_of(save("in/a.cf32", x))
    assert len(spans) == 1 and spans.start[0] <= quiet + 16 and spans.length[0] >= 0.95 * length
    assert spans.group.tolist() == ["in"]
    assert (spans_of(np.array([x, x, x])).start // len(x)).tolist() == [0, 1, 2]


def test_weak_packets_of_a_file_each_are_all_kept():
    x = gpufp.simulate.labelled_bursts(4, bursts=40, samples=3000, channel=gpufp.simulate.Channel(snr_db=5)).x
    spans = spans_of(list(x))
    assert len(spans) == len(x) and spans.length.min() > 2900 and not spans.is_detected.any()


@pytest.mark.parametrize("length", [5000, 100_000, 600_000])
def test_noise_is_no_burst(length):
    assert not len(spans_of(noise(length) + 0.3))


def test_a_signal_that_never_stops_is_cut_into_segments_and_said_to_be():
    x = packet(600_000) + noise(600_000, level=0.01)
    assert spans_of(x).start.tolist() == list(range(0, 600_000 - 1023, 1024))
    dataset = Dataset.open(x, Options())
    assert "never stops" in remarks(dataset.inputs, dataset.cutting)[0]


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    x, starts = traffic(5)
    marks = [
        mark(starts[0] - 50, 3100, label="a"),
        mark(starts[1] + 500, 900, label="b"),
        mark(28_000, 19_000, label="c"),
    ]
    name = save_sigmf(tmp_path_factory.mktemp("labelled") / "a", x, marks)
    return name, spans_of(name)


@given(st.integers(5000, 60_000))
def test_stretches_change_no_span(labelled, size):
    name, expected = labelled
    found = spans_of(name, size)
    assert expected.label.tolist() == found.label.tolist() == ["a", "b", "c", "c", None]
    assert np.array_equal(found.start, expected.start) and np.array_equal(found.length, expected.length)
