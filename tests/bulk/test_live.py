"""Pipes, followed files and JSON lines."""

import io
import json
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import gpufp
from gpufp.cli import main
from gpufp.errors import FileError, GpufpWarning, UsageError
from gpufp.jobs import ledger, pipes
from gpufp.tables.saved import open_table
from tests.bulk.making import SMALL, SMALL_FLAGS, assert_same_table, extracted, save, steady

FIXED = SMALL | {"cut": "fixed", "segment": 64, "device": "cpu"}


@pytest.fixture
def expected(band):
    Path("a.cs16").write_bytes(band.bytes)
    gpufp.identify(band.model, "a.cs16", "file.parquet", **band.options)
    return pq.read_table("file.parquet")


def in_background(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_same_rows(found, expected):
    exact = ["start", "length", "status", "emitter", "nearest", "kind", "stranger"]
    assert found.select(exact).equals(expected.select(exact))
    for name in ("confidence", "novelty", "snr_db", "carrier"):
        np.testing.assert_allclose(found[name].to_numpy(), expected[name].to_numpy(), rtol=1e-3)


def test_a_stream_gives_its_files_rows_however_it_is_divided(band, expected, monkeypatch):
    monkeypatch.setattr(pipes, "_READ_BYTES", 400_001)
    monkeypatch.setattr(pipes, "_MOST_TAKEN", 400_001)
    began = datetime.now(UTC)
    for _ in range(2):
        gpufp.identify(band.model, io.BytesIO(band.bytes), "out.parquet", dtype="cs16", **band.options)
    both = pq.read_table("out.parquet")
    assert both["file"].to_pylist() == ["-"] * len(expected) + ["-#2"] * len(expected)
    assert_same_rows(both.slice(0, len(expected)), expected)
    assert 0 <= (both["datetime"][0].as_py() - began).total_seconds() - both["time"][0].as_py() < 30


def test_standard_input_to_json_lines(band, expected):
    command = [sys.executable, "-m", "gpufp", "identify", band.model, "-", "-o", "-", "--dtype", "cs16", *band.flags]
    done = subprocess.run(command, input=band.bytes, capture_output=True, check=True)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [*rows[0]] == expected.column_names and not Path("-").exists()
    assert [(row["start"], row["emitter"]) for row in rows] == [
        (r["start"], r["emitter"]) for r in expected.to_pylist()
    ]
    assert datetime.fromisoformat(rows[0]["datetime"]).tzinfo == UTC


def test_a_terminal_shows_who_has_been_heard(band, expected):
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "gpufp", "identify", band.model, "-", "-o", "out", "--dtype", "cs16", *band.flags]
    with Path("a.cs16").open("rb") as samples:
        subprocess.run(command, stdin=samples, stderr=theirs, check=True, env=os.environ | {"TERM": "xterm"})
    shown = re.sub(r"\x1b\[[\d;?]*\w", "", os.read(ours, 1 << 16).decode())
    count = expected["emitter"].to_pylist().count("emitter-01")
    assert re.search(rf"emitter-01 +{count} +162\d\.\d{{6}} ", shown) and "stranger-" in shown


def test_verdicts_come_while_a_named_pipe_is_still_open(band, expected):
    os.mkfifo("live.cs16")
    may_end, was_asked = threading.Event(), []

    def send():
        with Path("live.cs16").open("wb") as pipe:
            pipe.write(band.bytes)
            pipe.flush()
            was_asked.append(may_end.wait(60))

    in_background(send)
    starts, rows = [], gpufp.watch(band.model, "live.cs16", **band.options)
    # All but the last second's.
    early = np.sum(expected["start"].to_numpy() < len(band.bytes) // 4 - band.options["sample_rate"])
    starts += [next(rows)["start"] for _ in range(early)]
    assert early
    may_end.set()
    assert starts + [row["start"] for row in rows] == expected["start"].to_pylist() and was_asked == [True]


def test_a_stream_holds_only_its_recent_samples(monkeypatch, short_dc_blocks):
    monkeypatch.setattr(pipes, "_READ_BYTES", 8000)
    monkeypatch.setattr(pipes, "_MOST_TAKEN", 8000)
    held, real = [], pipes.Pipe.capture
    monkeypatch.setattr(pipes.Pipe, "capture", lambda *a: held.append((got := real(*a)).store.held.size) or got)
    gpufp.extract(io.BytesIO(steady(20_000).tobytes()), "out", dtype="cf32", **FIXED)
    assert pq.read_table("out")["start"].to_pylist() == [*range(0, 19_937, 64)] and max(held) < 30_000


def test_a_job_that_falls_behind_says_so_and_drops_nothing(monkeypatch):
    for name, value in {"_READ_BYTES": 800, "_MOST_TAKEN": 800, "_MOST_WAITING": 1600, "_LATE_SECONDS": 0.01}.items():
        monkeypatch.setattr(pipes, name, value)
    with pytest.warns(GpufpWarning, match="behind"):
        summary = gpufp.extract(io.BytesIO(steady(6400).tobytes()), "out", dtype="cf32", sample_rate=1e9, **FIXED)
    assert summary.rows == 100


def test_what_a_stream_cannot_do_is_refused_before_it_is_read(band, capsys):
    with pytest.raises(FileError, match=r"^-: .*--dtype"):
        gpufp.extract(io.BytesIO(), "out")
    with pytest.raises(UsageError, match="--labels"):
        gpufp.extract(io.BytesIO(), "out", labels="labels.csv")
    with pytest.raises(SystemExit):
        main(["identify", str(band.model), "-", "-o", "-", "--report", "a.html"])
    assert "--report needs a stored table" in capsys.readouterr().err and not list(Path().iterdir())


@pytest.mark.parametrize("output", ["out.parquet", "in/out.csv"])
def test_a_followed_folder_ends_as_one_run_would(band, output, monkeypatch):
    monkeypatch.setattr(ledger, "QUIET_SECONDS", 0.5)
    Path("in").mkdir()
    stop, count = threading.Event(), len(band.starts)
    job = in_background(lambda: gpufp.identify(band.model, "in", output, follow=True, stop=stop, **band.options))
    with Path("in/a.cs16").open("wb", buffering=0) as file:
        for first in range(0, len(band.bytes), step := len(band.bytes) // 3 + 1):
            file.write(band.bytes[first : first + step])
            time.sleep(0.4)
    Path("in/b.cs16").write_bytes(band.bytes[: 4 * (band.starts[5] - 100)])
    wait_until(lambda: Path(output).exists() and open_table(output).manifest.rows >= count + 5)
    stop.set()
    job.join()
    assert gpufp.identify(band.model, "in", output, **band.options).rows == count + 5
    gpufp.identify(band.model, "in", "once.csv", **band.options)
    found, once = (open_table(name).read(["file", "start", "length", "nearest"]) for name in (output, "once.csv"))
    assert found.sort_by("file").equals(once)


def test_kills_while_following_lose_and_repeat_no_row():
    chance, samples = random.Random(0), steady(64 * 400).tobytes()
    command = [sys.executable, "-m", "gpufp", "extract", "in", "-o", "out.parquet", "--cut", "fixed", "--segment", "64"]
    command += ["--device", "cpu", *SMALL_FLAGS, "--batch", "7"]
    save("in/a.cf32", steady(100))
    for number in (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM):
        process = subprocess.Popen([*command, "--follow"], stderr=subprocess.PIPE, text=True)
        manifest = Path("out.parquet/_manifest.json")
        before = manifest.exists() and manifest.read_bytes()
        while (manifest.exists() and manifest.read_bytes()) == before and process.poll() is None:
            with Path(name := f"in/{chance.choice('ab')}.cf32").open("ab") as file:
                file.write(samples[: 8 * chance.randint(1, 300)])
            # It then seems whole, and has its last rows made again when it grows.
            os.utime(name, (1, 1))
            time.sleep(0.05)
        time.sleep(chance.uniform(0, 0.4))
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 0
    gpufp.extract("in", "out.parquet", **FIXED)
    assert_same_table(pq.read_table("out.parquet").sort_by("file"), extracted("in", **FIXED))
