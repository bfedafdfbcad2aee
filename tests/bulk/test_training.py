"""From files to a model, and from the model back to files."""

import csv
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import gpufp
from gpufp.errors import FileError, GpufpWarning, UsageError
from gpufp.jobs.exports import file_votes
from tests.bulk.making import noise, preamble, save, save_sigmf, steady

pytest.importorskip("xgboost")

RATE, CENTRE = 1e5, 4e8
# The emitters differ in nothing but their carrier offset, in hertz.
OFFSETS = {"high": 150.0, "low": -150.0, "middle": 0.0}


def record(stem, *, rate=RATE, centre=CENTRE, channels=(CENTRE,), seed=0, bursts=30, offsets=OFFSETS, marked=True):
    """Bursts of 12 ms, every 40 ms. Gives the metadata's name and each burst's emitter."""
    rng, slot, length = np.random.default_rng(seed), round(0.04 * rate), round(0.012 * rate)
    x, marks, time = noise(slot * (bursts + 1), seed, 0.02), [], np.arange(length) * RATE / rate
    for place in range(bursts):
        name, channel = list(offsets)[place % len(offsets)], rng.choice(channels)
        start, offset = slot * place + slot // 2, offsets[name] + rng.normal(0, 8) + channel - centre
        x[start : start + length] += preamble(time, offset / RATE) * np.exp(2j * np.pi * rng.random())
        band = {"freq_lower_edge": channel - 15e3, "freq_upper_edge": channel + 15e3}
        marks.append({"sample_start": start, "sample_count": length, "label": name, **band})
    meta = save_sigmf(stem, x, marks * marked, [{"sample_start": 0, "frequency": centre}], sample_rate=rate)
    return meta, [mark["label"] for mark in marks]


def verdicts(model, inputs, column="nearest", **options):
    gpufp.identify(model, inputs, "verdicts", overwrite=True, **({"device": "cpu"} | options))
    return pq.read_table("verdicts")[column].to_pylist()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    gpufp.train(record(folder / "known", bursts=90)[0], folder / "model.gpufp", device="cpu")
    return folder / "model.gpufp"


@pytest.mark.parametrize(
    ("rate", "centre"),
    [(RATE, CENTRE), (2.5 * RATE, CENTRE), (0.9 * RATE, CENTRE), (RATE, CENTRE + 4e3), (1e6, CENTRE - 3e5)],
)
def test_other_rates_and_centres_are_converted(model, cuda, rate, centre):
    name, senders = record("later", rate=rate, centre=centre, seed=1, bursts=6)
    assert verdicts(model, name, device=cuda) == senders


@pytest.mark.parametrize(("rate", "centre"), [(RATE / 8, CENTRE), (RATE, CENTRE + RATE)])
def test_a_capture_without_the_models_band_is_refused(model, rate, centre):
    with pytest.raises(UsageError, match=r"later.*100,000 S/s around 400,000,000 Hz.*does not cover"):
        verdicts(model, record("later", rate=rate, centre=centre, bursts=1)[0])


def test_real_samples_are_refused_by_a_model_of_iq(model):
    np.save("real.npy", np.ones(500))
    with pytest.raises(UsageError, match=r"real\.npy: holds real samples"):
        verdicts(model, "real.npy")


def test_carrier_offset_survives_shifting_and_decimating(cuda):
    wide = {"rate": 1e6, "channels": (CENTRE - 2e5, CENTRE + 3e5)}
    trained = gpufp.train(record("known", bursts=60, **wide)[0], "model.gpufp", device="cpu")
    (kind,) = trained.bursts.cutting.kinds
    assert kind.decimation >= 8 and kind.band == pytest.approx((-0.2, 0.3), abs=0.01)
    name, senders = record("later", seed=1, bursts=6, marked=False, **wide)
    assert verdicts("model.gpufp", name, device=cuda) == senders


def test_training_converts_to_the_lowest_rate():
    record("in/fast", rate=3 * RATE), record("in/slow", seed=1)
    bursts = gpufp.read_bursts("in", device="cpu")
    assert [kind.sample_rate for kind in bursts.cutting.kinds] == [RATE] and len(bursts.x) == 60
    unit = bursts.x / np.linalg.norm(bursts.x, axis=1, keepdims=True)
    match = np.abs(unit[:30] @ unit[30:].conj().T).diagonal()
    assert np.median(match) > 0.9


def test_a_stranger_is_unknown_until_it_is_added(model):
    stranger = {"offsets": {"new": 600.0}, "bursts": 12}
    later, _ = record("later", seed=2, **stranger)
    assert set(verdicts(model, later, "emitter")) == {"unknown"}
    assert "unknown" not in verdicts(model, later, "emitter", threshold=1e9)
    gpufp.train(record("new", seed=3, **stranger)[0], "more.gpufp", add_to=model, device="cpu")
    assert set(verdicts("more.gpufp", later)) == {"new"}
    with pytest.raises(UsageError, match="segment is settled"):
        gpufp.train("new.sigmf-meta", "other.gpufp", add_to=model, segment=100)


def test_unusable_rows_have_no_verdict_and_no_vote(model):
    (kind,) = gpufp.load(model).acquisition_["cutting"]["kinds"]
    size = kind["segment"] * kind["decimation"]
    good = preamble(np.arange(size) - kind["lead"] * kind["decimation"], 150 / RATE) + noise(size, level=0.02)
    (
        save("in/a.cf32", np.r_[good, 0 * good, 0 * good, 0 * good, good].astype(np.complex64)),
        save("in/b.cf32", np.zeros(size, np.complex64)),
    )
    assert verdicts(model, "in", cut="fixed")[::2] == ["high", None, "high"]
    votes = file_votes("verdicts")
    assert votes["nearest"].to_pylist() == ["high", None] and votes["bursts"].to_pylist()[1] == 0


def test_a_capture_with_no_bursts_has_no_votes(model):
    with pytest.warns(GpufpWarning, match="no burst"):
        assert verdicts(model, save("a.cf32", noise(50_000))) == []
    assert len(file_votes("verdicts")) == 0


def test_another_model_is_another_job(model):
    name, _ = record("later", bursts=6)
    gpufp.identify(model, name, "out.csv")
    gpufp.train(name, "other.gpufp")
    with pytest.raises(FileError, match="another model"):
        gpufp.identify("other.gpufp", name, "out.csv")
    with pytest.raises(FileError, match="one of the inputs"):
        gpufp.identify("other.gpufp", name, "other.gpufp", overwrite=True)


def test_a_model_from_arrays_cuts_to_their_length():
    x = [preamble(np.arange(300), offset) + noise(300, seed, 0.05) for seed, offset in enumerate([0.01, -0.01] * 10)]
    gpufp.Fingerprinter().fit(np.array(x), [7, 9] * 10).save("model.gpufp")
    assert verdicts("model.gpufp", save("a.cf32", np.concatenate(x[:3]).astype(np.complex64)), cut="fixed") == list(
        "797"
    )


def two_tones(folder, seed=0):
    for place in range(24):
        tone = np.exp(2j * np.pi * (0.1, -0.2)[place % 2] * np.arange(256))
        save(f"{folder}/{('=up', 'down')[place % 2]}/{place}.cf32", (tone + noise(256, place + seed, 0.3)).astype("c8"))


@pytest.mark.parametrize("table", ["features", "features.csv"])
def test_a_saved_table_trains_in_place_of_captures(table):
    two_tones("in"), two_tones("later", 100)
    gpufp.extract("in", table, segment=200, times=16, bins=32)
    trained = gpufp.train(table, "model.gpufp").model
    assert trained.classes_.tolist() == ["=up", "down"] and trained.bins == 32
    assert verdicts("model.gpufp", "later") == ["=up"] * 12 + ["down"] * 12
    with pytest.raises(FileError, match="has segment 200, not 100"):
        gpufp.train(table, "other.gpufp", segment=100)
    with pytest.raises(UsageError, match="Train on the captures"):
        gpufp.train(table, "other.gpufp", features="reference")
    with pytest.raises(FileError, match="verdicts, not features"):
        gpufp.train("verdicts", "other.gpufp")


def test_a_table_takes_its_labels_from_a_file():
    two_tones("in")
    gpufp.extract("in", "features", times=16, bins=32)
    rows = "".join(f"{path},{path.parent.name[-2:]}\n" for path in Path("in").glob("*/*"))
    Path("names.csv").write_text(f"file,label\n{rows}")
    assert gpufp.train("features", "model.gpufp", labels="names.csv").model.classes_.tolist() == ["up", "wn"]


def test_a_model_is_replaced_only_on_request():
    two_tones("in")
    quick = {"features": "moments"}
    assert not gpufp.train("in", "model.gpufp", **quick).already_finished
    assert gpufp.train("in", "model.gpufp", **quick).already_finished
    before = Path("model.gpufp").read_bytes()
    save("in/down/more.cf32", steady(256))
    with pytest.raises(FileError, match="--overwrite"):
        gpufp.train("in", "model.gpufp", **quick)
    assert Path("model.gpufp").read_bytes() == before
    assert gpufp.train("in", "model.gpufp", overwrite=True, **quick).model.counts_.tolist() == [12, 13]


@pytest.mark.parametrize(
    ("files", "words"),
    [(["a", "b"], "0 of the 2 captures"), (["x/a", "x/b"], "one class, x, with 2"), (["x/a", "x/b", "y/a"], "y has 1")],
)
def test_too_few_labels_are_counted(files, words):
    for name in files:
        save(f"in/{name}.cf32", steady(256))
    with pytest.raises(UsageError, match=words):
        gpufp.train("in", "model.gpufp")


def test_too_many_bursts_are_thinned_evenly():
    save("in/many/a.cf32", steady(16 * 4000)), save("in/few/a.cf32", steady(16 * 20))
    with pytest.warns(GpufpWarning, match="4,020 bursts; taking at most 400"):
        bursts = gpufp.read_bursts("in", cut="fixed", segment=16, most=400)
    starts = bursts.starts[bursts.labels == "many"]
    assert len(bursts.x) == 420 and np.histogram(starts, 4, (0, 64_000))[0].min() > 70


@pytest.mark.parametrize(("known", "later"), [("wired", "room"), ("room", "wired")])
def test_lora_boards_are_named_in_another_setting(data, known, later):
    gpufp.train(data / "lora" / known, "lora.gpufp")
    gpufp.identify("lora.gpufp", data / "lora" / later, "out.csv")
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert len(rows) == 900
    assert np.mean([row["emitter"] == Path(row["file"]).parent.name for row in rows]) >= 0.9


@pytest.mark.filterwarnings("ignore::gpufp.GpufpWarning")
def test_tyre_sensors_are_named_from_detected_bursts_in_later_files(data):
    files, labels = sorted((data / "tpms").glob("*.cu8")), data / "tpms" / "labels.csv"
    gpufp.train(files[:20], "tyres.gpufp", labels=labels, segment=512)
    gpufp.identify("tyres.gpufp", files[20:], "verdicts")
    found = pq.read_table("verdicts").to_pylist()
    truth = [row for row in csv.DictReader(labels.read_text().splitlines()) if row["file"] >= files[20].name]
    right = [
        any(
            row["file"].endswith(burst["file"]) and abs(row["start"] - int(burst["start"])) <= 64
            for row in found
            if row["nearest"] == burst["label"]
        )
        for burst in truth
    ]
    assert np.mean(right) >= 0.97
