from pathlib import Path

import pytest

from tests.bulk.conftest import in_empty_folder
from tests.bulk.making import noise, save
from tests.plot.scenes import QUICK, drawn_texts, folders, record, run, tones

__all__ = ["in_empty_folder"]


def drawn(capsys, *arguments):
    ran = run(capsys, "plot", *arguments, "-o", "a.svg", "--device", "cpu")
    assert (ran.status, ran.out) == (0, "") and "wrote a.svg on cpu" in ran.err
    return drawn_texts("a.svg")


def test_a_model_and_its_table_show_the_same_verdicts(capsys):
    pytest.importorskip("xgboost")
    known, later = record("known", ["alpha", "beta"] * 30), record("later", ["beta", "stranger", "beta", "alpha"], 1)
    run(capsys, "train", known, "-o", "site.gpufp", *QUICK)
    run(capsys, "identify", "site.gpufp", later, "-o", "v.csv")
    for way in (["--model", "site.gpufp"], ["--table", "v.csv"], ["--model", "site.gpufp", "--kind", "overview"]):
        assert {"alpha (1)", "beta (2)", "unknown (1)"} <= set(drawn(capsys, later, *way))
    window = drawn(capsys, later, "--table", "v.csv", "--start", 0.002, "--duration", 0.001)
    assert [text for text in window if text.endswith("(1)")] == ["beta (1)"]
    one = drawn(capsys, later, "--model", "site.gpufp", "--kind", "bispectrum", "--burst", 3)
    assert "later.sigmf-meta: the burst at 0.003372 s, called alpha" in one


def test_a_narrow_burst_is_drawn_around_its_own_channel(capsys):
    capture = save("a_100M_1000k.cf32", tones((30_000, 20_000, 0.1), (120_000, 20_000, -0.25)))
    texts = drawn(capsys, capture, "--kind", "SPWVD", "--start", 0.1, "--bins", 64)
    centre = next(float(text.split()[2]) for text in texts if text.startswith("Offset from"))
    assert centre == pytest.approx(99.75, abs=0.002) and any("by 64 bins" in text for text in texts)


def test_a_map_of_folders_is_coloured_by_label_and_owns_up_to_a_bad_file(capsys):
    assert {"alpha (12)", "beta (12)", "gamma (12)"} <= set(drawn(capsys, folders("known"), "--kind", "map"))
    Path("known/beta/broken.wav").write_bytes(b"RIFF")
    ran = run(capsys, "plot", "known", "--kind", "map", "-o", "b.png")
    assert ran.status == 1 and "broken.wav" in ran.err and Path("b.png").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.cf32 -o a.txt", "must end in .png or .svg or .pdf"),
        ("a.cf32 -o theirs.png", "gpufp did not draw it"),
        ("theirs.png --dtype cu8 -o theirs.png --overwrite", "is one of the inputs"),
        ("a.cf32 b.cf32 -o a.png", "of one recording, and the inputs hold 2"),
        ("missing.cf32 -o a.png", "does not exist"),
        ("a.cf32 -o a.png --kind pie", "choose one of"),
        ("a.cf32 -o a.png --burst 1", "goes with --kind spwvd or bispectrum"),
        ("a.cf32 -o a.png --kind spwvd --burst 1", "numbered 0 to 0"),
        ("b.cf32 -o a.png --kind spwvd", "no burst was found"),
        ("a.cf32 -o a.png --start 1e30", "would show 0 of"),
        ("a.cf32 -o a.png --duration inf", "give a number of seconds"),
        ("a.cf32 -o a.png --model m --table t", "give one of them"),
    ],
)
def test_mistakes_are_explained_and_nothing_is_written(capsys, arguments, message):
    (
        save("a.cf32", tones((30_000, 5000, 0.1))),
        save("b.cf32", noise(50_000)),
        Path("theirs.png").write_bytes(b"x" * 900),
    )
    ran = run(capsys, "plot", *arguments.split())
    assert ran.status == 1 and message in ran.err
    assert len(list(Path().iterdir())) == 3 and Path("theirs.png").read_bytes() == b"x" * 900
