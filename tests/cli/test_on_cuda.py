"""Every command, as a user types it, gives on a GPU what it gives on the CPU."""

import csv
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.cupy_on_cpu import installation
from tests.support.devices import REAL_GPU, require_gpu, require_stand_in

ROOT = Path(__file__).parents[2]
STAND_IN = pytest.param("emulator", marks=pytest.mark.emulator)
SMALL_MAPS = "--times 32 --bins 32 --nfft 32"
SAME_IN_EVERY_ROW = ("file", "start", "length", "status", "label", "emitter", "nearest", "kind", "cluster")
TWO_WORKERS = """
import sys
from distributed import LocalCluster
with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""


class Machine:
    """Runs commands in the folder of the captures. OUT in a command stands for a name of this machine's own."""

    def __init__(self, name, folder, environment, device):
        self.name, self.folder, self.environment, self.device = name, folder, environment, device

    def run(self, command, **variables):
        words = [sys.executable, "-m", "gpufp", *shlex.split(command.replace("OUT", self.name))]
        environment = self.environment | variables
        done = subprocess.run(words, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
        return done

    def compute(self, command, **variables):
        done = self.run(f"{command} --device {self.device}", **variables)
        assert f"{self.device} (" in done.stderr + done.stdout, done.stderr
        return done

    def table(self, command, **variables):
        self.compute(f"{command} -o OUT.csv --overwrite", **variables)
        return list(csv.DictReader((self.folder / f"{self.name}.csv").read_text().splitlines()))


def plain_environment():
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))}


@pytest.fixture(scope="module")
def cpu(tmp_path_factory):
    machine = Machine("cpu", tmp_path_factory.mktemp("commands"), plain_environment(), "cpu")
    scene = "--sample-rate 500e3 --carriers 2 --spread 3 --dtype cs16"
    machine.run(f"simulate -o known/monday --emitters 3 --bursts 8 {scene}")
    machine.run(f"simulate -o known/friday --emitters 3 --bursts 8 --seed 1 {scene}")
    machine.run(f"simulate -o later --emitters 4 --bursts 4 --seed 2 --no-annotate {scene}")
    return machine


@pytest.fixture(scope="module")
def stand_in(cpu):
    require_stand_in()
    return Machine("stand-in", cpu.folder, installation.environment(), "cuda")


@pytest.fixture(scope="module", params=[STAND_IN, REAL_GPU])
def gpu(request):
    if request.param == "emulator":
        return request.getfixturevalue("stand_in")
    require_gpu()
    return Machine("gpu", request.getfixturevalue("cpu").folder, plain_environment(), "cuda")


@pytest.fixture(scope="module")
def verdicts(gpu, cpu):
    """The CPU's, from its own model."""
    cpu.compute("train known -o OUT.gpufp --overwrite")
    rows = cpu.table("identify OUT.gpufp later.sigmf-meta")
    assert len(rows) == 16 and len({row["emitter"] for row in rows}) >= 3
    return rows


def numbers(rows, column):
    try:
        return np.array([float(row[column] or "nan") for row in rows])
    except ValueError:
        return None


def assert_alike(found, expected, apart_from=()):
    """Rows and verdicts are the same, and numbers are within the tolerance of docs/features.md."""
    assert expected and len(found) == len(expected) and list(found[0]) == list(expected[0])
    for column in expected[0].keys() - set(apart_from):
        ours, theirs = numbers(found, column), numbers(expected, column)
        if column in SAME_IN_EVERY_ROW or theirs is None:
            assert [row[column] for row in found] == [row[column] for row in expected], column
            continue
        np.testing.assert_allclose(ours, theirs, rtol=2e-2, atol=2e-2, err_msg=column)
        errors = np.nan_to_num(np.abs(ours - theirs) / np.maximum(1, np.abs(theirs)))
        assert column in ("confidence", "novelty") or np.median(errors) < 1e-4, column


@pytest.mark.parametrize(
    "options",
    [
        "later.sigmf-meta",
        f"known --cut bursts {SMALL_MAPS}",
        f"known --cut annotations {SMALL_MAPS}",
        f"later.sigmf-meta --cut fixed --segment 4096 {SMALL_MAPS}",
    ],
)
def test_extract(gpu, cpu, options):
    assert_alike(gpu.table(f"extract {options}"), cpu.table(f"extract {options}"))


def test_identify(gpu, verdicts):
    assert_alike(gpu.table("identify cpu.gpufp later.sigmf-meta --report OUT.html"), verdicts)
    assert "<html" in (gpu.folder / f"{gpu.name}.html").read_text()


def test_train(gpu, cpu, verdicts):
    gpu.compute("train known -o OUT.gpufp")
    found = cpu.table(f"identify {gpu.name}.gpufp later.sigmf-meta")
    assert [row["emitter"] for row in found] == [row["emitter"] for row in verdicts]


def test_evaluate(gpu, cpu):
    found, expected = (json.loads(on.compute("evaluate known --folds 2 --json").stdout) for on in (gpu, cpu))
    assert found["confusion"] == expected["confusion"] and np.sum(found["confusion"]) == 48


def test_cluster(gpu, cpu):
    # A map is the same map when it is mirrored.
    assert_alike(gpu.table("cluster known --emitters 3"), cpu.table("cluster known --emitters 3"), ("x", "y"))


@pytest.mark.parametrize("options", ["--kind overview --model cpu.gpufp", "--kind spwvd", "--kind bispectrum"])
def test_plot(gpu, cpu, verdicts, options):
    from matplotlib.image import imread

    for on in (gpu, cpu):
        on.run(f"plot later.sigmf-meta {options} -o OUT.png --overwrite --device {on.device}")
    found, expected = (imread(cpu.folder / f"{on.name}.png") for on in (gpu, cpu))
    assert expected.std() > 0.05 and np.abs(found - expected).mean() < 0.01


def test_bench(gpu):
    done = gpu.run(f"bench --segments 4 {SMALL_MAPS} --device cuda -o OUT-bench --json")
    assert json.loads(done.stdout)["agree"] is True


def test_doctor_and_auto_find_the_gpu(gpu):
    assert "cuda (" in gpu.run("doctor").stdout
    assert "cuda (" in gpu.run(f"extract later.sigmf-meta {SMALL_MAPS} -o OUT-auto.csv").stderr


def test_demo(gpu, cpu):
    named = []
    for on in (gpu, cpu):
        folder = cpu.folder / f"demo-{gpu.name}-{on.name}"
        folder.mkdir()
        Machine(on.name, folder, on.environment, on.device).compute("demo")
        rows = csv.DictReader((folder / "gpufp-demo" / "verdicts.csv").read_text().splitlines())
        named.append([(row["start"], row["emitter"]) for row in rows])
    assert named[0] == named[1] and len(named[0]) > 100


def test_workers(gpu, verdicts):
    pytest.importorskip("distributed" if gpu.name == "stand-in" else "dask_cuda")
    assert_alike(gpu.table("identify cpu.gpufp later.sigmf-meta --workers 1"), verdicts)


def test_workers_of_a_scheduler(gpu, verdicts):
    pytest.importorskip("distributed")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", TWO_WORKERS], env=gpu.environment, **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("tcp://127.0.0.1:")
        assert_alike(gpu.table(f"identify cpu.gpufp later.sigmf-meta --batch 4 --scheduler {address}"), verdicts)


@pytest.fixture(scope="module")
def crowded(stand_in, cpu):
    scene = "--sample-rate 2e6 --carriers 8 --overlap"
    cpu.run(f"simulate -o sample --bursts 12 {scene}")
    cpu.run(f"simulate -o crowded --samples {2**21} --seed 1 {scene}")
    cpu.compute("train sample.sigmf-meta -o crowded.gpufp")
    return "identify crowded.gpufp crowded.sigmf-meta"


def with_account(stand_in, command, tmp_path, **variables):
    rows = stand_in.table(command, CUPY_ON_CPU_COSTS=str(tmp_path / "costs.json"), **variables)
    return rows, json.loads((tmp_path / "costs.json").read_text())


@pytest.mark.emulator
@pytest.mark.parametrize("cut", ["auto", "bursts"])
def test_a_crowded_capture_takes_few_launches_and_plans(stand_in, crowded, cut, tmp_path):
    rows, spent = with_account(stand_in, f"{crowded} --cut {cut}", tmp_path, OMP_NUM_THREADS="2")
    assert len(rows) > 300
    assert spent["launches"] <= 5000 and spent["fft_plans"] <= 40


@pytest.mark.emulator
def test_eight_threads_leave_room_on_a_card_of_1_gb(stand_in, cpu, crowded, tmp_path):
    small = {"CUPY_ON_CPU_GB": "1", "OMP_NUM_THREADS": "8"}
    for command in (f"{crowded} --cut bursts", f"extract crowded.sigmf-meta {SMALL_MAPS}"):
        rows, spent = with_account(stand_in, command, tmp_path, **small)
        assert_alike(rows, cpu.table(command))
        assert spent["peak_bytes"] < 0.9 * 2**30
        (tmp_path / "costs.json").unlink()


@pytest.mark.emulator
def test_compiling_is_announced_once(stand_in, tmp_path):
    command = f"extract later.sigmf-meta {SMALL_MAPS} -o OUT-cold.csv --overwrite"
    said = [stand_in.compute(command, CUPY_CACHE_DIR=str(tmp_path)).stderr for _ in range(2)]
    assert [each.count("compiling kernels") for each in said] == [1, 0]
