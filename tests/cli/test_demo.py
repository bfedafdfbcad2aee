import csv
import json
import re
import shlex
from pathlib import Path

import pytest

from tests.bulk.conftest import in_empty_folder
from tests.plot.scenes import Page, run

pytest.importorskip("xgboost")
__all__ = ["in_empty_folder"]


def test_the_demo_finds_and_names_the_bursts_and_its_commands_give_the_same(capsys, monkeypatch):
    ran = run(capsys, "demo", "--device", "cpu")
    verdicts = Path("gpufp-demo/verdicts.csv").read_text()
    rows = list(csv.DictReader(verdicts.splitlines()))
    sent = json.loads(Path("gpufp-demo/later.sigmf-meta").read_text())["annotations"]
    right = sum(row["emitter"] == row["label"].replace("emitter-05", "unknown") for row in rows)
    said = re.search(r"(\d+) of (\d+) verdicts are right", ran.out)
    assert ran.status == 0 and ran.out.endswith("gpufp-demo/report.html\n")
    assert (int(said[1]), int(said[2])) == (right, len(sent)) and right > 0.8 * len(sent)
    # Only the detector measures an SNR, so these rows are not the annotations.
    assert all(row["snr_db"] for row in rows) and {row["emitter"] for row in rows} >= {"emitter-04", "unknown"}
    Page("gpufp-demo/report.html").check_stands_alone()

    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    commands = [words for line in ran.out.splitlines() if (words := shlex.split(line, comments=True))]
    steps = ("simulate", "simulate", "train", "simulate", "identify")
    assert [words[:2] for words in commands] == [["gpufp", step] for step in steps]
    assert [run(capsys, *words[1:]).status for words in commands] == [0] * 5
    assert Path("gpufp-demo/verdicts.csv").read_text() == verdicts


def test_a_folder_in_use_is_left_as_it_is(capsys):
    theirs = [Path("gpufp-demo", name) for name in ("report.html", "later.sigmf-data", "run-2")]
    Path("gpufp-demo").mkdir()
    for path in theirs:
        path.write_text("mine")
    ran = run(capsys, "demo", "--seed", 1)
    assert ran.status == 0 and ran.out.endswith("gpufp-demo/run-3/report.html\n")
    assert [path.read_text() for path in theirs] == ["mine"] * 3 and Path("gpufp-demo/run-3/report.html").exists()


def test_a_file_in_the_folders_place_is_explained(capsys):
    Path("gpufp-demo").write_text("mine")
    ran = run(capsys, "demo")
    assert ran.status == 1 and "is a file" in ran.err and Path("gpufp-demo").read_text() == "mine"
