import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import gpufp
from gpufp.cli import main
from tests.captures.files import core, signal, write, write_sigmf

STORED = Path(__file__).parents[1]


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["info", *map(str, arguments)])
    return stop.value.code, *capsys.readouterr()


def test_json_has_each_value_and_its_origin(capsys):
    status, out, _ = run(
        capsys, write("a_433M_250k.bin", signal()), "--json", "--dtype", "cf32", "--sample-rate", "1e6"
    )
    facts = json.loads(out)
    expected = {"format": "raw", "dtype": "cf32_le", "sample_rate": 1e6, "center_frequency": 433e6, "samples": 600}
    assert status == 0 and facts.items() >= (expected | {"channels": 1}).items()
    assert [facts["origins"][key] for key in expected] == ["option", "option", "option", "file name", "file size"]


def test_the_table_names_what_is_unknown_and_prints_no_control_codes(capsys):
    _, out, _ = run(capsys, write_sigmf("a", signal(), annotations=[core(sample_start=0, label="\x1b[2Jx")]))
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert {"dtype cf32_le from metadata", "sample_rate unknown give --sample-rate", r"labels \x1b[2Jx (1)"} < set(
        lines
    )


def test_an_error_is_one_line(capsys):
    status, out, error = run(capsys, write("a.bin", signal()))
    assert (status, out, error.count("\n")) == (1, "", 1) and "--dtype" in error


def test_a_model_under_any_name(capsys):
    model = write("site.model", (STORED / "recognition/version_1/default.gpufp").read_bytes())
    status, out, _ = run(capsys, model, "--json")
    facts, loaded = json.loads(out), gpufp.load(model)
    assert (status, facts["format"], list(facts["emitters"])) == (0, "gpufp model", list(map(str, loaded.classes_)))
    assert sum(facts["emitters"].values()) == facts["bursts"]
    assert "--dtype is for captures" in run(capsys, model, "--dtype", "cu8")[2]


def test_a_table(capsys):
    table = STORED / "bulk/format_1/finished"
    rows = sum(pq.read_metadata(part).num_rows for part in table.glob("*.parquet"))
    status, out, _ = run(capsys, table)
    assert status == 0 and {f"rows {rows:,}", "command extract"} < {" ".join(line.split()) for line in out.splitlines()}
