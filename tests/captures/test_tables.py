import csv
import io
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpufp.captures import escape_text, unescape_text, write_csv
from gpufp.dataset.sources import find_sources
from tests.captures.files import signal, write


def written(*batches, **options):
    write_csv(stream := io.BytesIO(), batches, **options)
    return list(csv.reader(io.StringIO(stream.getvalue().decode(), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\uff1d1", "'=1"])
def test_formulas_stay_text(text):
    plain, coded = pa.array([text]), pa.array([text]).dictionary_encode()
    assert written(pa.table({text: plain, "b": coded})) == [[f"'{text}", "b"], [f"'{text}"] * 2]


def test_ordinary_names_and_numbers_are_unchanged():
    batch = pa.record_batch({"file": ["a/b-1.cu8", 'it\'s, "a=b"', "'quoted'", None], "hz": [-1.5, 2, 3, 4]})
    rows = [["a/b-1.cu8", "-1.5"], ['it\'s, "a=b"', "2"], ["'quoted'", "3"], ["", "4"]]
    assert written(batch, batch) == [["file", "hz"], *rows, *rows]
    assert written(schema=batch.schema) == [["file", "hz"]]


@settings(max_examples=200)
@given(st.text("'=+-@ \t\n\"a,", min_size=1, max_size=5))
def test_the_escape_is_the_same_everywhere_and_can_be_undone(text):
    assert written(pa.table({"a": [text]}))[1] == [escape_text(text)]
    assert unescape_text(escape_text(text)) == text


def test_a_written_table_reads_back_as_labels():
    write("in/=a.cf32", signal())
    write_csv("mine.csv", [pa.table({"file": ["=a.cf32"], "label": ["-5 dB"]})])
    assert find_sources("in", labels="mine.csv")[0].labels[0].label == "-5 dB"


def test_a_failed_write_leaves_the_old_file():
    def batches():
        yield pa.table({"a": [1]})
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_csv(write("a.csv", "old"), batches())
    assert [path.read_text() for path in Path().iterdir()] == ["old"]
