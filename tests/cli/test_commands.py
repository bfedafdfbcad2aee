"""What holds for every command: help, errors, and behaviour in a pipe and on a terminal."""

import json
import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import typer.main

import gpufp.device
from gpufp.cli import app, main
from tests.bulk.making import SMALL_FLAGS, save, steady

COMMANDS = typer.main.get_command(app).commands


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(list(map(str, arguments)))
        return stopped.value.code or 0, *capsys.readouterr()

    return run


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_whose_options_exist(run, name):
    status, out, _ = run(name, "--help")
    examples = re.findall(rf"^\s+gpufp {name}\b(.*)", out, re.MULTILINE)
    assert status == 0 and examples
    known = {
        spelling for parameter in COMMANDS[name].params for spelling in (*parameter.opts, *parameter.secondary_opts)
    }
    assert {word for example in examples for word in shlex.split(example) if re.match(r"--?[a-z]", word)} <= known


@pytest.mark.parametrize("code", ["import gpufp", "import gpufp.cli; gpufp.cli.main(['--help'])"])
def test_starting_loads_no_scientific_library(code):
    probe = f"import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr)); {code}"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stderr.split()
    assert "gpufp" in loaded and not {"numpy", "rich", "pyarrow"} & set(loaded)


def test_every_public_name_loads():
    assert all(getattr(gpufp, name) for name in gpufp.__all__) and "entropies" in dir(gpufp)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("extract missing.cf32 -o out", "missing.cf32: does not exist"),
        ("extract a.cf32 -o out --segment 3", "segment is 3"),
        ("extract a.cf32 -o a.cf32/out", "cannot be written"),
        ("extract a.cf32 -o .", "folder"),
        ("identify a.cf32 a.cf32 -o out", "a.cf32: is not a gpufp model"),
        ("identify missing.gpufp a.cf32 -o out", "missing.gpufp: does not exist"),
        ("train a.cf32 -o model", "0 of the 1 captures"),
        ("train missing.parquet -o model", "missing.parquet: does not exist"),
        ("bench a.cf32 --segment 5000", "less than a segment"),
    ],
)
def test_an_error_is_one_message_with_its_cause(run, arguments, words):
    status, out, err = run(*arguments.replace("a.cf32", save("a.cf32", steady(100))).split())
    assert (status, out) == (1, "") and err.startswith("error: ") and words in err


@pytest.mark.parametrize("command", ["extract a.cf32 -o out", "train . -o out", "bench"])
def test_cuda_without_a_gpu_never_falls_back(run, command):
    if gpufp.device.driver_version():
        pytest.skip("this machine has a GPU")
    save("a.cf32", steady(100))
    status, _, err = run(*command.split(), "--device", "cuda")
    assert status == 1 and "--device cpu" in err and not Path("out").exists()


def test_in_a_pipe_extract_says_one_line_and_json_parses(run):
    save("a.cf32", steady(4096))
    status, out, err = run("extract", "a.cf32", "-o", "out", "--cut", "fixed", "--device", "cpu", *SMALL_FLAGS)
    assert (status, out) == (0, "") and re.fullmatch(r"wrote 4 rows from 1 input to out on cpu .*\n", err)
    status, out, err = run("extract", "a.cf32", "-o", "out", "--cut", "fixed", "--json", *SMALL_FLAGS)
    assert status == 0 and json.loads(out)["rows"] == 4 and "already finished" in err


def test_a_bad_file_sets_the_exit_status_and_its_name_cannot_steer_a_terminal(run):
    save("in/a.cf32", steady(100)), save("in/\x1b[2Jb.bin", steady(100))
    status, _, err = run("extract", "in", "-o", "out.csv", *SMALL_FLAGS)
    assert status == 1 and "b.bin" in err and "--dtype" in err and "\x1b" not in err
    assert len(Path("out.csv").read_text().splitlines()) == 2


def test_a_terminal_shows_rate_and_time_left():
    save("a.cf32", steady(1024 * 2500))
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "gpufp", "extract", "a.cf32", "-o", "out", "--cut", "fixed", "--batch", "50"]
    process = subprocess.Popen(
        [*command, "--device", "cpu"], stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while more := os.read(ours, 4096):
            shown += more
    os.close(ours)
    assert process.wait() == 0
    assert re.search(rb"extracting.*\d+%.*\d [kM]S/s.*left.*\d:\d\d:\d\d", shown)


def test_bench_compares_the_devices_and_writes_three_files(run, cuda):
    shape = "--segment", 64, "--segments", 4, "--times", 16, "--bins", 16, "--nfft", 16
    status, out, err = run("bench", save("a.cf32", steady(640)), "--device", cuda, *shape)
    report = json.loads(Path("gpufp-bench/bench.json").read_text())
    assert status == 0 and "entropies agree" in err and report["worst_difference"] < 2e-2
    assert [speed["device"].split()[0] for speed in report["devices"]] == ["cpu", "cuda"]
    assert {len(line.split("\t")) for line in out.splitlines()} == {4} and "singular values" in out
    assert Path("gpufp-bench/bench.png").read_bytes().startswith(b"\x89PNG")
    assert "| SPWVD" in Path("gpufp-bench/bench.md").read_text()
    on_cpu, on_gpu = (speed["job"] for speed in report["devices"])
    assert on_cpu["bursts"] == on_gpu["bursts"] > 8 and "capture to verdicts" in out


def test_bench_leaves_other_peoples_files_alone(run):
    Path("bench.md").write_text("mine")
    assert run("bench", "-o", ".")[0] == 1 and Path("bench.md").read_text() == "mine"


@pytest.mark.parametrize(("driver", "status", "words"), [(None, 0, "nvidia-smi"), (12040, 1, "[cuda12]")])
def test_doctor_names_what_to_mend(run, monkeypatch, driver, status, words):
    pytest.importorskip("xgboost")
    monkeypatch.setattr(gpufp.device, "driver_version", lambda: driver)
    monkeypatch.setattr(gpufp.device, "cuda_backend", gpufp.device._started.__wrapped__)
    monkeypatch.setitem(sys.modules, "cupy", None)
    found, out, _ = run("doctor", "--json")
    assert found == status and words in {each["check"]: each for each in json.loads(out)}["gpu"]["detail"]


def test_doctor_tries_the_kernels_and_checks_xgboosts_build(run, cuda, monkeypatch):
    monkeypatch.setattr(gpufp.device, "driver_version", lambda: 12040)
    monkeypatch.setattr(pytest.importorskip("xgboost"), "build_info", lambda: {"CUDA_VERSION": [13, 0]})
    status, out, _ = run("doctor", "--json")
    states = {each["check"]: each["state"] for each in json.loads(out)}
    assert status == 1 and states["kernels"] == "ok" and states["xgboost build"] == "broken"


def test_ctrl_c_says_how_to_continue(run, monkeypatch):
    def interrupted(*args, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("gpufp.jobs.streaming.extract", interrupted)
    status, out, err = run("extract", "day.cf32", "-o", "day.csv")
    assert (status, out) == (130, "") and "the same command continues" in err
