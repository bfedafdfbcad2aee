import json
import sys
from pathlib import Path

import pytest

from tests.bulk.conftest import in_empty_folder
from tests.plot.scenes import QUICK, Page, folders, record, run

pytest.importorskip("xgboost")
__all__ = ["in_empty_folder"]

KNOWN = ["alpha", "beta", "gamma"]


def test_recordings_are_held_out_and_a_pipe_gets_only_a_table(capsys):
    ran = run(capsys, "evaluate", *(record(f"day{day}", KNOWN * 6, day) for day in range(3)), *QUICK)
    rows = [line.split("\t") for line in ran.out.splitlines()]
    assert ran.status == 0 and "on cpu" in ran.err and "Split by recording" in ran.err and "\x1b" not in ran.err
    assert {len(row) for row in rows} == {6} and rows[0] == ["measure", "of", "share", "low", "high", "bursts"]
    shares = {row[0]: row[2] for row in rows}
    assert [row[0] for row in rows[1:4]] == ["right", "misnamed", "unknown"] and rows[1][5] == "54"
    assert (shares["accuracy"], shares["misnamed"], shares["chance"]) == ("1.0000", "0.0000", "0.3333")
    assert [row[1] for row in rows if row[0] == "emitter"] == KNOWN


def test_a_leaky_split_is_called_so_everywhere_and_a_bad_file_sets_the_status(capsys):
    Path(folders("known"), "beta", "broken.wav").write_bytes(b"RIFF")
    ran = run(capsys, "evaluate", "known", *QUICK, "--folds", 2, "--json", "--report", "a.html")
    facts, page = json.loads(ran.out), Page("a.html")
    page.check_stands_alone()
    assert ran.status == 1 and "Only a leaky split is possible" in ran.err
    assert facts["leaky"] and facts["bursts"] == 36 and facts["failures"][0]["file"] == "known/beta/broken.wav"
    assert page.within("h1")[0].endswith("on a leaky split") and "broken.wav" in page.text


def test_a_terminal_gets_prose(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    ran = run(capsys, "evaluate", folders("known"), *QUICK, "--folds", 2)
    assert ran.out.startswith("Right 100.0%") and "Only a leaky split is possible" in ran.out


def test_other_captures_are_tested_alike_after_training_or_with_a_saved_model(capsys):
    known = record("known", KNOWN * 12)
    later = record("later", ["alpha"] * 4 + ["beta"] * 3 + ["gamma", "stranger"], 1, {"gamma": "alpha"})
    facts = json.loads(run(capsys, "evaluate", known, "--test", later, *QUICK, "--json", "--report", "a.html").out)
    assert facts["confusion"] == [[4, 0, 1], [0, 3, 0], [0, 0, 0]] and facts["accuracy"] == 7 / 8
    assert not facts["leaky"] and facts["strangers_called_unknown"]["value"] == 1
    assert ["alpha", "4", "", "1"] in Page("a.html").rows
    run(capsys, "train", known, "-o", "site.gpufp", *QUICK)
    saved = json.loads(run(capsys, "evaluate", later, "--model", "site.gpufp", "--json").out)
    assert saved["confusion"] == facts["confusion"]


def test_files_of_one_recording_on_both_sides_are_a_leak(capsys):
    folders("known")
    facts = json.loads(run(capsys, "evaluate", "known/*/00*", "--test", "known/*/01*", *QUICK, "--json").out)
    assert facts["leaky"] and "3 recordings" in facts["statement"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("known --test ./known/../known", "is both an input and in --test"),
        ("known --test known --folds 3", "each choose the split"),
        ("known --model site.gpufp --segment 64", "--segment is settled by the model"),
        ("rows.parquet", "Give the captures"),
        ("known/alpha", "0 of the 3 captures have a label"),
    ],
)
def test_mistakes_are_explained(capsys, arguments, message):
    folders("known", count=3)
    ran = run(capsys, "evaluate", *arguments.split())
    assert (ran.status, ran.out) == (1, "") and message in ran.err
