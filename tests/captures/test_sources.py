import os
import pickle
import sys
from pathlib import Path

import pytest

from gpufp.captures import LabelRow, ReadOptions
from gpufp.dataset.sources import find_sources
from gpufp.errors import FileError, GpufpWarning
from tests.captures.files import signal, write, write_archive, write_sigmf


def make(*names):
    for name in names:
        write(name, signal(20))


def found(*inputs, **options):
    return [(Path(source.name).as_posix(), source.folder_label) for source in find_sources(inputs, **options)]


def test_a_folder_for_each_emitter_with_strays():
    make("in/b/1.cf32", "in/a/day 2/1.bin", "in/a/2.cf32", "in/loose.cf32", "in/.git/x.cf32", "in/a/._2.cf32")
    make("in/a/.DS_Store", "in/a/Thumbs.db", "in/a/photo.JPG", "in/__MACOSX/a/2.cf32", "in/out.parquet", "in/m.gpufp")
    for name in ("README", "README.md", "LICENSE.txt", "notes.txt", "Makefile"):
        write(f"in/a/{name}", "Recorded in 2024\n1 2 3\n")
    write("in/a/empty.txt", "")
    write("in/out.csv", "file,start,length,status\n" + '"a.cf32",0,20,"ok"\n' * 50)
    write("in/b/scope.csv", "Time,V\n" + "".join(f"{n}e-9,0.5\n" for n in range(50)))
    write_sigmf("in/b/pair", signal())
    assert found("in") == [
        ("in/loose.cf32", None),
        ("in/a/2.cf32", "a"),
        ("in/a/day 2/1.bin", "a"),
        ("in/b/1.cf32", "b"),
        ("in/b/pair.sigmf-meta", "b"),
        ("in/b/scope.csv", "b"),
    ]


@pytest.mark.parametrize(
    "inputs",
    [["in"], ["in/"], ["in/a", "in/b"], ["in/*"], ["in/*/*.cf32"], ["in/**"], ["in/**/*"], ["in/a/1.cf32", "in/b/*"]],
    ids=" ".join,
)
def test_every_way_to_name_a_data_set(inputs):
    make("in/a/1.cf32", "in/b/1.cf32")
    assert found(*inputs) == [("in/a/1.cf32", "a"), ("in/b/1.cf32", "b")]


def test_folder_labels_that_need_a_look_at_the_other_inputs():
    make("a/iq/1.cf32", "a/iq/2.cf32", "b/iq/1.cf32")
    assert [label for _, label in found("a/iq")] == [None, None]
    assert [label for _, label in found("a/iq", "b/iq")] == ["a", "a", "b"]


@pytest.mark.parametrize("pattern", ["in/**/*.cf32", "in/**", "i*/**/1.cf32"])
def test_a_pattern_follows_no_loop_of_links(pattern):
    make("in/a/1.cf32", "in/b/1.cf32")
    for folder in "ab":
        Path("in", folder, "up").symlink_to("..")
    assert [name for name, _ in found(pattern)] == ["in/a/1.cf32", "in/b/1.cf32"]


def test_each_recording_comes_once():
    make("in/a/[1].cf32")
    write_sigmf("in/a/pair", signal())
    Path("in/a/loop").symlink_to("..")
    Path("alias").symlink_to("in")
    inputs = "in/a/pair.sigmf-data", "in", "./in/a/[1].cf32", "alias", Path("in").absolute()
    assert [name for name, _ in found(*inputs)] == ["in/a/pair.sigmf-meta", "in/a/[1].cf32"]


def test_a_source_is_plain_data_and_opens_from_anywhere(monkeypatch):
    make("in/a.bin")
    (source,) = pickle.loads(pickle.dumps(find_sources("in")))
    monkeypatch.chdir("in")
    capture = source.open(ReadOptions(dtype="cf32"))
    assert capture.name == source.name and capture[:].tolist() == signal(20).tolist()


def test_a_bad_file_is_found_and_fails_when_opened():
    make("in/a.cf32", "in/b.sigmf", "in/c.unknown")
    Path("in/d.cf32").symlink_to("nowhere")
    _, *bad = find_sources("in")
    assert len(bad) == 3
    for source in bad:
        with pytest.raises(FileError, match=source.path.name):
            source.open()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8():
    make(os.fsdecode(b"in/\xe9/\xe9.cf32"))
    (source,) = find_sources("in")
    assert (source.name, source.folder_label, len(source.open())) == ("in/\\xe9/\\xe9.cf32", "\\xe9", 20)


@pytest.mark.parametrize(
    ("given", "cause"), [("none", "does not exist"), ("*.cu8", "matches no"), ("in", "no captures")]
)
def test_nothing_found(given, cause):
    write("in/README.md", "Soon")
    with pytest.raises(FileError, match=cause):
        find_sources(given)


CLEAN = "file,label,start,length,group\na.cf32,one,1000,12500,x\na.cf32,two,20000,64,\nb.cf32,007,,,\n"
ROWS = [(LabelRow("one", 1000, 12500, "x"), LabelRow("two", 20000, 64)), (LabelRow("007"),)]
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace("12500", "12.500").replace("64", "64,0"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": "\ufeffsep=,\r\n" + CLEAN.replace("\n", "\r\n").replace("a.cf32", ".\\A.CF32"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title and empty rows": "Site survey,,,,\n,,,,\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
    "spaces and capitals": CLEAN.replace(",", " , ").replace("file", "File Name").replace("label", "LABEL"),
    "thousands": CLEAN.replace("12500", '"12,500"').replace("20000", "20 000").replace("1000,", '"1,000.00",'),
    "floats": CLEAN.replace("1000,", "1000.0,").replace("20000", "2e4"),
    "other columns": "".join(f"{n},{line},note\n" for n, line in enumerate(CLEAN.splitlines())),
    "pasted twice": CLEAN + CLEAN,
    "no extensions": CLEAN.replace(".cf32", ""),
    "from another machine": CLEAN.replace("a.cf32", "D:\\work\\in\\a.cf32").replace("b.cf32", "/old/in/b.cf32"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_labels_file_as_people_save_it(form):
    make("in/a.cf32", "in/b.cf32")
    assert [source.labels for source in find_sources("in", labels=write("mine.csv", SAVED[form]))] == ROWS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.cf32,one\n", "no header"),
        ("file,label\n", "no rows"),
        ("file,label,label\na.cf32,1,2\n", "two columns for label"),
        ("file,label\n,one\n", "line 2 .* no file"),
        ("file,label\na.cf32,one, two\n", "line 2 has more cells"),
        ('file,label\na.cf32,"one\nb.cf32,two\n', "quotes"),
        ("file,label,start\n\na.cf32,one,1.5\n", "line 3: start is '1.5'"),
        ("file,label,start\na.cf32,one,-1\n", "start is '-1'"),
        ("file,label,start\na.cf32,one,1.23E+11\n", "rounded"),
        ("file,label,start,length\na.cf32,one,,5\n", "length but no start"),
        ("file,label,length\na.cf32,one,0\n", "length of 0"),
        ("file,label\na.cf32,one\na.cf32,two\n", "both 'one' and 'two'"),
        ("file,label\nx.cf32,one\ny.cf32,two\n", "none of its 2 files .* 1 inputs"),
        ("file,label\na.cf32,caf\u00e9\n".encode("cp1252"), "CSV UTF-8"),
        (b"PK\x03\x04", "Save it as CSV"),
    ],
)
def test_a_labels_file_that_cannot_be_used(text, cause):
    make("a.cf32")
    with pytest.raises(FileError, match=f"mine.csv: .*{cause}"):
        find_sources("a.cf32", labels=write("mine.csv", text))


def test_the_same_name_in_two_folders():
    make("in/a/1.cf32", "in/b/1.cf32")
    with pytest.raises(FileError, match="could mean any of"):
        find_sources("in", labels=write("mine.csv", "file,label\n1.cf32,x\n"))
    sources = find_sources("in", labels=write("mine.csv", "file,label\nb/1.cf32,x\n"))
    assert [(source.labels, source.folder_label) for source in sources] == [((), None), ((LabelRow("x"),), None)]


def test_a_row_for_another_file_never_labels_its_namesake():
    make("1.cf32", "b/1.cf32", "b/2.cf32")
    sources = find_sources("b", labels=write("mine.csv", "file,label\n1.cf32,top\nb/2.cf32,x\n"))
    assert [source.labels for source in sources] == [(), (LabelRow("x"),)]


def test_labels_serve_copies_of_their_files():
    make("in/a.cf32", "in/b.cf32", "copies/b.cf32")
    assert find_sources("copies", labels=write("in/mine.csv", CLEAN))[0].labels == ROWS[1]


def test_rows_for_missing_files_are_counted():
    make("a.cf32", "b.cf32")
    with pytest.warns(GpufpWarning, match="1 of its 3 files were not found: typo"):
        find_sources("a.cf32", labels=write("mine.csv", "file,label\na.cf32,1\nb.cf32,2\ntypo.cf32,3\n"))


def test_labels_for_sigmf():
    write_archive("in/set.sigmf", {"a": signal(), "b": signal()})
    write_sigmf("in/pair", signal())
    labels = write("mine.csv", "file,label\npair.sigmf-data,1\nset.sigmf#a/a,2\nb,3\n")
    assert [source.labels[0].label for source in find_sources("in", labels=labels)] == ["1", "2", "3"]


def test_labels_in_the_input_folder_are_used_and_reported():
    make("in/a.cf32", "in/b.cf32")
    write("in/labels.csv", CLEAN)
    with pytest.warns(GpufpWarning, match="labels 2 of the 2 captures"):
        assert [source.labels for source in find_sources("in")] == ROWS
    assert [source.labels for source in find_sources("in", labels=False)] == [(), ()]
    assert len(find_sources(sorted(Path("in").iterdir()))) == 2
