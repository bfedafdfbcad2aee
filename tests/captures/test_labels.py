import pytest

from gpufp.captures.labels import read_labels
from gpufp.errors import FileError, GpufpWarning
from tests.captures.files import write


def test_a_band_counts_only_where_it_parts_bursts():
    text = (
        "file,label,start,frequency,bandwidth\na,x,0,433.9e6,2e4\na,y,0,434e6,2e4\nb,x,0,433.92,125\nb,y,9,433.92,125\n"
    )
    rows = read_labels(write("a.csv", text))
    assert [row[4:] for row in rows["a"] + rows["b"]] == [(433.9e6, 2e4), (434e6, 2e4), (None, None), (None, None)]


@pytest.mark.parametrize("cell", ["1\u00a0234\u00a0000", "1'234'000", "1.234.000,00", "1.234e6", "+1234000"])
def test_counts(cell):
    assert read_labels(write("a.csv", f"file;label;start\na;x;{cell}\n"))["a"][0].start == 1_234_000


@pytest.mark.parametrize("cell", ["NaN", "inf", "1e999999999", "12,34,5", "1e-9"])
def test_what_is_no_count(cell):
    with pytest.raises(FileError, match="line 2: start"):
        read_labels(write("a.csv", f"file;label;start\na;x;{cell}\n"))


def test_labels_that_look_alike():
    assert {
        rows[0].label for rows in read_labels(write("a.csv", "file,label\na,caf\u00e9\nb,cafe\u0301\n")).values()
    } == {"caf\u00e9"}
    with pytest.warns(GpufpWarning, match="'gate' and 'Gate.'"):
        read_labels(write("a.csv", "file,label\na,gate\nb,Gate.\n"))
