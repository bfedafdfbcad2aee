"""Whole real captures, with no options."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.signal import resample_poly

import gpufp
from gpufp.jobs.exports import file_votes
from tests.bulk.making import noise, save

pytestmark = pytest.mark.filterwarnings("ignore::gpufp.GpufpWarning")
SLOT, MARGIN, UP = 32_000, 20, 8
OFFSETS = {"lora": 450e3, "tyres": -450e3}


@pytest.mark.parametrize("name", ["thermometers", "fleet"])
def test_sensors_are_nearest_in_later_files(data, name):
    trained = gpufp.train(data / "ism" / name / "known", "model.gpufp")
    summary = gpufp.identify("model.gpufp", data / "ism" / name / "later", "verdicts")
    votes = file_votes("verdicts").to_pylist()
    assert not trained.bursts.left_out and len(votes) + len(summary.empty) == summary.inputs
    assert sum(vote["nearest"] == Path(vote["file"]).parent.name for vote in votes) >= 0.85 * summary.inputs


def lora(data, setting):
    files = [file for board in sorted((data / "lora" / setting).glob("esp*")) for file in sorted(board.iterdir())[::5]]
    return [(file.parent.name, np.fromfile(file, np.complex64)) for file in files]


def tyres(data, is_wanted):
    rows = [
        row for row in csv.DictReader((data / "tpms" / "labels.csv").read_text().splitlines()) if is_wanted(row["file"])
    ]
    spans = [(row, int(row["start"]), int(row["start"]) + int(row["length"])) for row in rows]
    return [(row["label"], gpufp.open_capture(data / "tpms" / row["file"])[start:stop]) for row, start, stop in spans]


def on_one_band(name, protocols):
    """Both protocols at once at 2 MS/s, and a labels file with each burst's span and band."""
    x, lines = noise(SLOT * (max(map(len, protocols.values())) + 1), len(name), 1e-3), []
    for protocol, bursts in protocols.items():
        for slot, (label, burst) in enumerate(bursts):
            wide, start = (
                resample_poly(np.pad(burst, MARGIN) / np.abs(burst).max(), UP, 1),
                SLOT * slot + 3000 * len(protocol),
            )
            x[start : start + len(wide)] += (
                0.3 * wide * np.exp(2j * np.pi * OFFSETS[protocol] / 2e6 * np.arange(len(wide)))
            )
            span = f"{start + UP * MARGIN},{len(wide) - 2 * UP * MARGIN},{434e6 + OFFSETS[protocol]},250000"
            lines.append(f"x_434M_2Msps.cf32,{label},{span}\n")
    save(f"{name}/x_434M_2Msps.cf32", x)
    Path(name, "labels.csv").write_text("file,label,start,length,frequency,bandwidth\n" + "".join(lines))
    return f"{name}/x_434M_2Msps.cf32"


def test_one_model_serves_two_protocols_as_well_as_their_own_do(data):
    known = {"lora": lora(data, "wired"), "tyres": tyres(data, lambda file: file < "g023")}
    later = {"lora": lora(data, "room"), "tyres": tyres(data, lambda file: file >= "g023")}
    on_one_band("known", known)
    model = gpufp.train("known").model
    gpufp.identify(model, on_one_band("later", later), "verdicts")
    said = defaultdict(dict)
    for row in pq.read_table("verdicts").sort_by([("length", "descending")]).to_pylist():
        said["lora" if row["frequency"] > 434e6 else "tyres"].setdefault(row["start"] // SLOT, row)
    for protocol in OFFSETS:
        labels, x = zip(*known[protocol], strict=True)
        truth, new = zip(*later[protocol], strict=True)
        own = gpufp.Fingerprinter().fit(x, labels)
        alone = own.identify(new)
        for column in ("nearest", "emitter"):
            together = [said[protocol].get(slot, {}).get(column) for slot in range(len(truth))]
            shares = [np.mean(np.array(names) == truth) for names in (together, getattr(alone, column))]
            assert shares[0] >= shares[1] - 0.03
    assert len(model.acquisition_["cutting"]["kinds"]) == 2
