"""--report on train and identify, and the rules for a report's path on every command."""

from pathlib import Path

import pytest

from tests.bulk.conftest import in_empty_folder
from tests.bulk.making import noise, save
from tests.plot.scenes import HOSTILE, OFFSETS, QUICK, Page, folders, record, run

pytest.importorskip("xgboost")
__all__ = ["in_empty_folder"]

KNOWN = ["alpha", "beta", "gamma"]


def trained(capsys, *flags, names=None):
    captures = [record(f"known/{day}", KNOWN * 8, day, names) for day in range(3)]
    ran = run(capsys, "train", *captures, "-o", "site.gpufp", *QUICK, *flags)
    assert ran.status == 0
    return ran


@pytest.mark.parametrize("table", ["verdicts.csv", "verdicts.parquet"])
def test_a_finished_identify_still_gives_its_report_which_leads_with_the_answer(capsys, table):
    trained(capsys)
    later = record("later", ["alpha"] * 3 + ["gamma"] * 5 + ["stranger"] * 2, 9)
    command = "identify", "site.gpufp", later, "-o", table, "--threshold", "3"
    assert run(capsys, *command).status == 0
    again = run(capsys, *command, "--report", "new/a.html")
    page = Page("new/a.html")
    page.check_stands_alone()
    assert again.status == 0 and "already finished" in again.err
    assert page.within("h1") == ["2 known emitters sent 8 bursts, and 2 are unknown"]
    assert page.within("h2")[0] == "Who transmitted, and when"
    assert "gamma 3.372 to 7.468 ms 5 bursts" in page.text and "10 of 10 labelled bursts" in page.text
    assert page.rows[1:4] == [["alpha", "3", "", ""], ["gamma", "", "5", ""], ["stranger", "", "", "2"]]
    assert run(capsys, *command, "--report", "new/a.html").status == 0


def test_folders_that_name_no_emitter_are_not_marked_as_mistakes(capsys):
    trained(capsys)
    folders("new", ["alpha", "beta"], 3)
    Path("new/alpha").rename("new/monday"), Path("new/beta").rename("new/tuesday")
    save("new/monday/silent.cf32", noise(256) * 0)
    Path("new/monday/broken.wav").write_bytes(b"RIFF")
    assert run(capsys, "identify", "site.gpufp", "new", "-o", "v.csv", "--report", "a.html").status == 1
    page = Page("a.html")
    assert "Confusion" not in page.within("h2") and "labelled" not in page.text
    assert "1 input could not be read" in page.text and "1 burst is silent" in page.text


def test_no_bursts_is_an_answer_too(capsys):
    trained(capsys)
    quiet = save("quiet.cf32", noise(50_000))
    assert run(capsys, "identify", "site.gpufp", quiet, "-o", "v.csv", "--report", "a.html").status == 0
    assert Page("a.html").within("h1") == ["No usable burst was found"]


def test_labels_and_file_names_stay_text(capsys):
    names = dict(zip(OFFSETS, HOSTILE, strict=True))
    trained(capsys, "--report", "train.html", names=names)
    later = record("<b onclick=1>$x$", list(OFFSETS) * 3, 9, names)
    assert run(capsys, "identify", "site.gpufp", later, "-o", "v.csv", "--report", "identify.html").status == 0
    assert run(capsys, "cluster", later, "-o", "c.csv", "--emitters", 4, *QUICK, "--report", "cluster.html").status == 0
    for page in map(Page, ("train.html", "identify.html", "cluster.html")):
        page.check_stands_alone()
        assert {HOSTILE[0], HOSTILE[1]} <= set(page.within("bdi"))
    assert later in page.within("code")


def test_a_finished_train_gives_the_same_report(capsys):
    trained(capsys, "--report", "first.html")
    captures = sorted(Path("known").glob("*-meta"))
    again = run(capsys, "train", *captures, "-o", "site.gpufp", *QUICK, "--report", "second.html")
    page = Page("second.html")
    assert "already finished" in again.err and page.text == Page("first.html").text
    assert page.within("h1") == ["3 emitters are told apart 100 % of the time"]
    assert {"Confusion", "Accuracy against SNR", "Strangers", "Drift over time", "Which features matter"} <= set(
        page.within("h2")
    )


def test_train_reports_what_it_can_on_a_table_and_on_added_emitters(capsys):
    assert run(capsys, "extract", folders("known"), "-o", "rows.csv", *QUICK).status == 0
    assert run(capsys, "train", "rows.csv", "-o", "site.gpufp", "--report", "a.html").status == 0
    assert Page("a.html").within("h1") == ["3 emitters are told apart 100 % of the time, on a leaky split"]
    more = folders("more", ["stranger"])
    assert run(capsys, "train", more, "--add-to", "site.gpufp", "-o", "b.gpufp", "--report", "b.html").status == 0
    assert ["stranger", "12 bursts"] in Page("b.html").rows


@pytest.mark.parametrize(
    "command", [["train", "-o", "out"], ["identify", "site.gpufp", "-o", "out"], ["cluster", "-o", "out"], ["evaluate"]]
)
@pytest.mark.parametrize(
    ("report", "message"),
    [
        (["theirs.html"], "gpufp did not draw it"),
        (["theirs.html", "--overwrite"], "is one of the inputs"),
        (["theirs.html/a.html"], "cannot be written"),
        (["a.cf32", "--overwrite"], "must end in .html"),
        (["."], "is a folder"),
        (["x" * 300 + ".html"], "cannot be written"),
    ],
)
def test_a_bad_report_path_is_refused_before_any_work(capsys, command, report, message):
    Path("theirs.html").write_text("<p>notes</p>")
    ran = run(capsys, *command, "theirs.html", "--report", *report)
    assert ran.status == 1 and message in ran.err
    assert [path.name for path in Path().iterdir()] == ["theirs.html"]
    assert Path("theirs.html").read_text() == "<p>notes</p>"


@pytest.mark.parametrize(("output", "report"), [("a.html", "./a.html"), ("out", "out/a.html")])
def test_a_report_keeps_clear_of_the_jobs_own_output(capsys, output, report):
    ran = run(capsys, "cluster", "a.cf32", "-o", output, "--report", report)
    assert ran.status == 1 and "over or inside" in ran.err
