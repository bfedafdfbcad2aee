"""From a table's groups to labels, and so to a model."""

import csv
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import gpufp
from gpufp.cli import main
from gpufp.errors import GpufpError
from gpufp.jobs.clusters import cluster_files
from gpufp.tables.saved import open_table


@pytest.fixture(autouse=True)
def capture(band, in_empty_folder):
    Path("a.cs16").write_bytes(band.bytes)


def command(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main([*map(str, arguments)])
    return stopped.value.code


def labels_in(name):
    with Path(name).open() as file:
        return [row["label"] for row in csv.DictReader(file)]


@pytest.mark.parametrize("table", ["groups.csv", "groups.parquet"])
def test_clusters_are_labels_as_they_are_or_named_joined_and_dropped(band, table, capsys):
    cluster_files("a.cs16", table, emitters=4, **band.options)
    numbers = open_table(table).read()["cluster"].to_pylist()
    assert gpufp.read_bursts("a.cs16", labels=table, **band.options).labels.tolist() == [
        f"cluster-{n}" for n in numbers
    ]

    assert command("label", table, "--json") == 0
    listed = {group["name"]: group["bursts"] for group in json.loads(capsys.readouterr().out)}
    assert listed == Counter(f"cluster-{number}" for number in numbers)
    assert command("label", table, "0==porch", "1,cluster-3=shed", "-o", "named.csv") == 0
    names = {0: "=porch", 1: "shed", 3: "shed"}
    read = gpufp.read_bursts("a.cs16", labels="named.csv", **band.options)
    assert read.labels.tolist() == [names[number] for number in numbers if number in names]
    assert command("label", table, "0=porch", "--drop", "1,2", "-o", "rest.csv") == 0
    assert set(labels_in("rest.csv")) == {"porch", "cluster-3"}


def test_a_newcomer_is_enrolled_and_then_named(band):
    is_new = band.senders == "emitter-04"
    gpufp.identify(band.model, "a.cs16", "heard.csv", **band.options)
    newcomer = Counter(open_table("heard.csv").read()["stranger"].drop_null().to_pylist()).most_common(1)[0][0]
    assert list(gpufp.label("heard.csv", "gate.csv", {newcomer: "gate"})) == ["gate"]
    gpufp.train("a.cs16", "more.gpufp", add_to=band.model, labels="gate.csv", **band.options)
    gpufp.identify("more.gpufp", "a.cs16", "after.csv", **band.options)
    said = open_table("after.csv").read()["emitter"].to_numpy()
    assert np.mean(said == np.where(is_new, "gate", band.senders)) > 0.9
    assert set(gpufp.read_bursts("a.cs16", labels="heard.csv", **band.options).labels) > {newcomer, "emitter-01"}


@pytest.mark.parametrize(
    ("output", "names", "options", "words"),
    [
        ("out.csv", {99: "x"}, {}, "no group '99'. Its groups are"),
        ("out.csv", {"emitter-01": "unknown"}, {}, "cannot name an emitter"),
        ("out.csv", {"emitter-01": "x"}, {"drop": ["emitter-01"]}, "once"),
        ("heard.csv", {}, {"overwrite": True}, "already exists"),
        ("a.cs16", {}, {"overwrite": True}, "must end in .csv"),
    ],
)
def test_a_slip_is_explained_and_writes_nothing(band, output, names, options, words):
    gpufp.identify(band.model, "a.cs16", "heard.csv", **band.options)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(GpufpError, match=words):
        gpufp.label("heard.csv", output, names, **options)
    assert before == {path: path.read_bytes() for path in Path().iterdir()}
