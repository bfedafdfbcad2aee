import json
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from tests.bulk.conftest import in_empty_folder
from tests.bulk.making import noise, save
from tests.plot.scenes import QUICK, SPACING, Page, drawn_texts, folders, record, run

__all__ = ["in_empty_folder"]

SENDERS = ["alpha", "beta", "alpha", "gamma", "alpha", "beta"] * 8


@pytest.mark.parametrize(("output", "read"), [("out.csv", pyarrow.csv.read_csv), ("out.parquet", pq.read_table)])
@pytest.mark.parametrize("flags", [[], ["--emitters", 3, "--method", "kmeans"]])
def test_each_burst_gets_a_row_with_its_senders_cluster(capsys, output, read, flags):
    ran = run(capsys, "cluster", record("a", SENDERS), "-o", output, *QUICK, *flags)
    rows = read(output).to_pydict()
    assert (ran.status, ran.out) == (0, "cluster\tbursts\n0\t24\n1\t16\n2\t8\n") and "on cpu" in ran.err
    assert list(rows)[:5] == ["file", "start", "length", "status", "cluster"]
    assert rows["start"] == [place * SPACING + 300 for place in range(48)]
    assert rows["cluster"] == [["alpha", "beta", "gamma"].index(sender) for sender in SENDERS]


def test_more_bursts_than_training_takes_are_all_there_unless_a_sample_is_asked_for(capsys):
    command = "cluster", save("a.cf32", noise(2500 * 64)), "--cut", "fixed", "--segment", 64, "--features", "moments"
    assert json.loads(run(capsys, *command, "--emitters", 2, "-o", "all.csv", "--json").out)["rows"] == 2500
    sampled = run(capsys, *command, "-o", "some.csv", "--max-bursts", 50, "--json")
    assert json.loads(sampled.out)["rows"] == 50 and "there are 2,500 bursts; taking at most 50" in sampled.err


def test_unusable_bursts_keep_their_rows_and_a_bad_file_sets_the_status(capsys):
    save(f"{folders('new')}/beta/silent.cf32", noise(256) * 0)
    Path("new/beta/broken.wav").write_bytes(b"RIFF")
    for _ in range(2):
        ran = run(capsys, "cluster", "new", "-o", "out.csv", *QUICK, "--json", "--report", "a.html")
        assert (
            ran.status == 1 and "broken.wav" in ran.err and json.loads(ran.out)["statuses"] == {"ok": 36, "silent": 1}
        )
    silent = next(row for row in pyarrow.csv.read_csv("out.csv").to_pylist() if row["file"].endswith("silent.cf32"))
    assert (silent["status"], silent["cluster"], silent["x"]) == ("silent", -1, None)
    assert Page("a.html").within("h1") == ["3 likely emitters among 36 bursts"]


@pytest.mark.parametrize("output", ["out.csv", "out"])
def test_a_finished_job_gives_its_report_and_its_picture_and_is_not_replaced_by_another(capsys, output):
    command = "cluster", record("a", SENDERS), "-o", output, *QUICK
    first, again = run(capsys, *command), run(capsys, *command, "--report", "a.html")
    assert (again.status, again.out) == (0, first.out) and "already finished" in again.err
    assert ["beta", "", "16", ""] in Page("a.html").rows
    run(capsys, "plot", "a.sigmf-meta", "--table", output, "-o", "a.svg")
    assert "cluster 2 (8)" in drawn_texts("a.svg")
    other = run(capsys, *command, "--emitters", 2)
    assert other.status == 1 and "--overwrite" in other.err
    assert len(run(capsys, *command, "--emitters", 2, "--overwrite").out.splitlines()) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o theirs.csv", "already exists"),
        ("-o a.sigmf-data --overwrite", "is one of the inputs"),
        ("-o out.csv --method kmeans", "needs the number of emitters"),
        ("-o out.csv --emitters 99", "48 of 48 bursts are usable"),
    ],
)
def test_mistakes_are_explained_and_leave_everything_as_it_was(capsys, arguments, message):
    capture, _ = record("a", SENDERS), Path("theirs.csv").write_text("a,b\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    ran = run(capsys, "cluster", capture, *QUICK, *arguments.split())
    assert ran.status == 1 and message in ran.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
