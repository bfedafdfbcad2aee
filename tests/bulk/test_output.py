"""Resuming, and everything else that keeps a result whole."""

import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import gpufp
from gpufp.errors import FileError, GpufpWarning, UsageError
from gpufp.tables.output import Output
from gpufp.tables.saved import open_table
from tests.bulk.making import SMALL, SMALL_FLAGS, assert_same_table, extracted, save, steady

JOB = SMALL | {"cut": "fixed", "segment": 64, "batch": 10, "device": "cpu"}
OUTPUTS = ["out.parquet", "out.csv"]


@pytest.fixture(autouse=True)
def captures(in_empty_folder):
    for place in range(3):
        save(f"in/{place}.cf32", steady(64 * 25, place))


def run(output="out.parquet", **options):
    return gpufp.extract("in", output, **(JOB | options))


def interrupt(output="out.parquet", after=3, **options):
    calls = iter(range(after))

    def progress(done, total):
        if next(calls, None) is None:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(output, progress=progress, **options)


def parts(folder):
    return {part.name: part.stat().st_mtime_ns for part in Path(folder).glob("part-*")}


@pytest.mark.parametrize("output", OUTPUTS)
def test_an_interrupted_job_is_no_table_and_continues(output):
    interrupt(output, batch=2)
    assert not Path(output).exists() and parts(f"{output}.partial")
    for name in (output, f"{output}.partial"):
        with pytest.raises(FileError, match="not finished"):
            open_table(name)
    summary = run(output, batch=7)
    assert 0 < summary.samples <= 64 * (75 - 6) and not Path(f"{output}.partial").exists()
    assert_same_table(open_table(output).read(), extracted("in", **JOB))


def test_the_work_of_a_torn_part_is_done_again():
    interrupt(after=6, batch=3)
    second = Path("out.parquet.partial", sorted(parts("out.parquet.partial"))[1])
    second.write_bytes(second.read_bytes()[:100])
    with pytest.warns(GpufpWarning, match="lost some rows"):
        run(batch=11)
    assert_same_table(pq.read_table("out.parquet"), extracted("in", **JOB))


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("step", ["rename", "replace", "unlink"])
def test_a_stop_at_any_step_of_finishing_loses_nothing(output, step, monkeypatch):
    expected, real = extracted("in", **JOB), getattr(Path, step)
    for survived in range(8):
        run(output, segment=32, overwrite=True)
        calls = iter(range(survived))

        def stop(*args, calls=calls, **kwargs):
            if next(calls, None) is None:
                raise KeyboardInterrupt
            return real(*args, **kwargs)

        with monkeypatch.context() as patch:
            patch.setattr(Path, step, stop)
            try:
                run(output, batch=100, overwrite=True)
            except KeyboardInterrupt:
                patch.undo()
                run(output, overwrite=True)
        assert_same_table(open_table(output).read(), expected)


def command(*flags):
    fixed = ["--cut", "fixed", "--segment", "64", "--device", "cpu", *SMALL_FLAGS]
    return [sys.executable, "-m", "gpufp", "extract", "in", "-o", "out.parquet", *fixed, *flags]


def wait_for_more_parts(process, count):
    deadline = time.monotonic() + 120
    while process.poll() is None and len(list(Path("out.parquet.partial").glob("part-*"))) <= count:
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_kills_at_random_moments_give_the_same_rows():
    save("in/long.cf32", steady(64 * 3000))
    chance = random.Random(0)
    for stop in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGKILL):
        process = subprocess.Popen(
            command("--batch", str(chance.randint(1, 5))),
            stderr=subprocess.PIPE,
            text=True,
            # A shell's background job ignores SIGINT, and its children would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        wait_for_more_parts(process, len(parts("out.parquet.partial")) + 3)
        time.sleep(chance.uniform(0, 0.03))
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode != 0 and not Path("out.parquet").exists()
    first = min(parts("out.parquet.partial").items())
    subprocess.run(command(), check=True, capture_output=True)
    assert first in parts("out.parquet").items()
    assert_same_table(pq.read_table("out.parquet"), extracted("in", **JOB | {"batch": None}))


def test_a_second_run_on_one_output_is_refused():
    refusals = []

    def meanwhile(done, total):
        with pytest.raises(FileError, match="another run") as caught:
            run(overwrite=True, segment=32)
        refusals.append(caught)

    run(progress=meanwhile)
    assert refusals
    assert_same_table(pq.read_table("out.parquet"), extracted("in", **JOB))


def test_a_full_disk_loses_nothing_done(monkeypatch):
    room, write = iter(range(3)), Path.write_bytes

    def write_until_full(path, contents):
        if next(room, None) is None:
            write(path, contents[:50])
            raise OSError(errno.ENOSPC, "full")
        return write(path, contents)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        with pytest.raises(FileError, match=r"No space left.*Make room"):
            run()
    assert len(parts("out.parquet.partial")) == 3
    run()
    assert_same_table(pq.read_table("out.parquet"), extracted("in", **JOB))


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_finished_job_is_not_done_again(output):
    first, again = run(output), run(output, batch=3)
    assert not first.already_finished and again.already_finished and again.rows == 75 and again.samples == 0


CHANGES = {
    "segment": (lambda: {"segment": 32}, r"another segment \(64, not 32\)"),
    "feature": (lambda: {"clusters": 3}, "another clusters"),
    "labels": (lambda: Path("l.csv").write_text("file,label\nin/1.cf32,x\n") and {"labels": "l.csv"}, "labels"),
}


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("earlier", [run, interrupt])
@pytest.mark.parametrize("change", CHANGES)
def test_another_job_is_never_mixed_in_or_overwritten(output, earlier, change):
    earlier(output)
    make, words = CHANGES[change]
    options = make()
    with pytest.raises(FileError, match=f"{words}.*--overwrite"):
        run(output, **options)
    run(output, overwrite=True, **options)
    assert_same_table(open_table(output).read(), extracted("in", **JOB | options))


def test_the_old_result_stays_until_the_new_one_is_whole():
    run()
    interrupt(segment=32, overwrite=True)
    assert pq.read_table("out.parquet").num_rows == 75
    summary = run(segment=32, overwrite=True)
    assert summary.rows == 150 and summary.samples < 64 * 75


def test_other_peoples_files_are_safe():
    Path("notes.csv").write_text("mine")
    with pytest.raises(FileError, match="already exists"):
        run("notes.csv")
    for output, words in (("in", "will not delete"), ("in/0.cf32", "one of the inputs")):
        with pytest.raises(FileError, match=words):
            run(output, overwrite=True)
    Path("out.partial").mkdir()
    Path("out.partial/thesis.txt").write_text("mine")
    with pytest.raises(FileError, match="will not delete"):
        run("out", overwrite=True)
    assert Path("notes.csv").read_text() == Path("out.partial/thesis.txt").read_text() == "mine"
    assert Path("in/0.cf32").stat().st_size == 8 * 64 * 25


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_link_is_written_through_and_a_pipe_is_refused(output):
    Path(output).symlink_to(Path("elsewhere", output))
    run(output)
    assert Path(output).is_symlink() and len(open_table(output).read()) == 75 and run(output).already_finished
    os.mkfifo(f"pipe-{output}")
    with pytest.raises(FileError, match="device or a pipe"):
        run(f"pipe-{output}", overwrite=True)


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_result_that_was_changed_does_not_pass_for_finished(output):
    run(output)
    if output.endswith("csv"):
        Path(output).write_text("edited")
    else:
        next(Path(output).glob("part-*")).unlink()
    with pytest.raises(FileError, match="has been changed"):
        run(output)


def test_bad_files_are_reported_while_the_others_finish(monkeypatch):
    Path("in/page.cf32").write_text("<!DOCTYPE html><html><body>Not found</body></html>" * 20)
    begin = Output.begin
    monkeypatch.setattr(Output, "begin", lambda *args: (os.truncate("in/1.cf32", 0), begin(*args)))
    with pytest.warns(GpufpWarning) as caught:
        summary = run()
    assert sorted(failure.file for failure in summary.failures) == ["in/1.cf32", "in/page.cf32"]
    assert [str(warning.message) for warning in caught] == [failure.message for failure in summary.failures]
    assert set(pq.read_table("out.parquet")["file"].to_pylist()) == {"in/0.cf32", "in/2.cf32"}


def test_with_no_readable_input_nothing_is_written():
    with pytest.raises(UsageError, match="--dtype"):
        gpufp.extract(save("a.bin", steady(100)), "out")
    assert not list(Path().glob("out*"))


def test_a_newer_format_is_refused():
    run()
    manifest = Path("out.parquet/_manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 3}))
    with pytest.raises(FileError, match="Update gpufp"):
        open_table("out.parquet")


def test_format_1_still_opens_and_continues():
    """The folder holds two captures, a finished table of them, and a run of the same job that was stopped."""
    shutil.rmtree("in")
    shutil.copytree(Path(__file__).with_name("format_1"), ".", dirs_exist_ok=True)
    for capture in Path("in").glob("*/*"):
        os.utime(capture, ns=(0, 0))
    assert run("finished").already_finished
    assert run("stopped").samples < 64 * 20
    expected = extracted("in", **JOB).drop_columns("kind")
    for name in ("stopped", "finished"):
        assert_same_table(open_table(name).read().drop_columns("kind"), expected)
    shutil.copy("in/one/a.cs8", "in/one/b.cs8")
    with Path("in/two/a.cs8").open("ab") as file:
        file.write(Path("in/one/a.cs8").read_bytes())
    expected = extracted("in", **JOB).drop_columns("kind")
    for name in ("stopped", "finished"):
        assert run(name).samples == 64 * 30
        assert_same_table(pq.read_table(name).sort_by("file").drop_columns("kind"), expected)


DAMAGE = {
    "cut short": lambda text: text[:200],
    "a key gone": lambda text: text.replace('"inputs"', '"outputs"'),
    "a wrong type": lambda text: text.replace('"serial": ', '"serial": "1", "was": '),
    "a count": lambda text: text.replace('"ok": 75', '"ok": 74'),
    "a part elsewhere": lambda text: text.replace('"part-', '"../part-'),
    "the cutting": lambda text: text.replace('"decimate": 1', '"decimate": "x"'),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_manifest_is_named_with_its_remedy(damage):
    run(batch=100)
    manifest = Path("out.parquet/_manifest.json")
    manifest.write_text(DAMAGE[damage](manifest.read_text()))
    with pytest.raises(FileError, match=r"out.parquet.*damaged manifest.*--overwrite"):
        run()
    assert run(overwrite=True, batch=100).rows == 75


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:300] + bytes(50) + data[350:]])
def test_a_damaged_part_is_neither_finished_nor_read(damage):
    run(batch=100)
    part = min(Path("out.parquet").glob("part-*"))
    time.sleep(0.02)
    part.write_bytes(damage(part.read_bytes()))
    with pytest.raises(FileError, match=r"damaged.*--overwrite"):
        run()
    with pytest.raises(FileError, match=r"part-.*damaged"):
        open_table("out.parquet").read()
