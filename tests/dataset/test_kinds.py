"""Kinds of burst, and the carriers of their rows."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.io import wavfile

import gpufp
from gpufp.dataset import Cutter, Cutting, Dataset, Options, stretches
from gpufp.device import CPU, select_backend
from gpufp.errors import GpufpWarning
from gpufp.jobs.gathering import gather
from tests.bulk.making import noise, save
from tests.dataset.signals import on_air, packet, traffic
from tests.plot.scenes import record

TUNING = {"sample_rate": 1e6, "center_frequency": 4e8}
WIDE, NARROW = {"length": 1500, "symbol": 4}, {"length": 20_000, "symbol": 100, "every": 40_000}


def gathered(inputs, cutting=None, **options):
    asked = Options(**options)
    return gather(Dataset.open(inputs, asked, cutting), asked, CPU, learns=cutting is None)


def carriers(bursts):
    """In hertz, by the mean step of each row's phase."""
    steps = np.array([np.angle(np.sum(row[1:] * row[:-1].conj())) for row in bursts.x]) / (2 * np.pi)
    return bursts.reception.frequency + steps * bursts.reception.sample_rate


@pytest.fixture(scope="module")
def band(tmp_path_factory):
    folder = tmp_path_factory.mktemp("band")
    save(folder / "wide" / "a.cf32", traffic(6, **WIDE)[0])
    for name, carrier in (("low", -0.3), ("high", 0.17)):
        save(folder / name / "a.cf32", traffic(4, carrier=carrier, **NARROW)[0])
    return gathered(folder, **TUNING)


def test_each_protocol_has_its_own_decimation_and_row(band):
    kinds = {label: band.cutting.kinds[kind] for label, kind in zip(band.labels, band.reception.kind, strict=True)}
    assert len(band.cutting.kinds) == 2 and kinds["low"] == kinds["high"] and len(band.x) == 14
    assert kinds["wide"].decimation == 1 and 1200 <= kinds["wide"].segment <= 1500
    assert kinds["low"].decimation >= 16 and kinds["low"].segment * kinds["low"].decimation >= 16_000
    assert len({len(row) for row in band.x}) == 2


def test_rows_begin_in_the_quiet_before_their_bursts(band):
    for row, kind in zip(band.x, band.reception.kind, strict=True):
        lead = band.cutting.kinds[kind].lead
        assert np.abs(row[: lead // 2]).mean() < 0.05 and np.abs(row[2 * lead : 3 * lead]).mean() > 0.4


def test_the_carrier_is_absolute_at_any_rate_and_centre(band):
    offsets = carriers(band) - 4e8
    np.testing.assert_allclose(offsets[band.labels == "low"], -3e5, atol=700)
    np.testing.assert_allclose(offsets[band.labels == "high"], 1.7e5, atol=700)
    x = traffic(2, length=40_000, symbol=200, every=80_000, carrier=0.035)[0]
    later = gathered(x, band.cutting, labels=["high"], sample_rate=2e6, center_frequency=4.001e8)
    assert set(later.reception.kind) == set(band.reception.kind[band.labels == "high"])
    np.testing.assert_allclose(carriers(later) - 4e8, 1.7e5, atol=700)


def test_a_burst_of_no_known_kind_is_said_to_be(band):
    x = traffic(2, length=6000, symbol=20, every=15_000)[0]
    assert gathered(x, band.cutting, labels=["new"], **TUNING).reception.kind.tolist() == [-1, -1]


def test_a_faint_neighbour_in_a_labelled_file_is_left_out():
    x = traffic(4, carrier=0.1, **NARROW)[0] + 0.05 * traffic(4, carrier=-0.2, **NARROW)[0][::-1].conj()
    with pytest.warns(GpufpWarning, match="leaving out 4 of the bursts"):
        bursts = gathered(x, labels=["a"], **TUNING)
    np.testing.assert_allclose(carriers(bursts), [4.001e8] * 4, atol=700)


def test_a_table_of_narrow_bursts_keeps_their_carriers():
    for seed, (name, carrier) in enumerate([("a", -0.2), ("b", 0.1)] * 2):
        save(
            f"{'known' if seed < 2 else 'later'}/{name}/x_400M_1Msps.cf32",
            traffic(5, carrier=carrier, seed=seed, **NARROW)[0],
        )
    gpufp.extract("known", "features", features="moments", device="cpu")
    model = gpufp.train("features", device="cpu").model
    later = gpufp.read_bursts("later", like=model, device="cpu")
    assert "".join(model.identify(later.x, later.reception).nearest) == "aaaaabbbbb"


def test_like_bursts_are_one_kind_whichever_of_them_the_detector_parts():
    bursts = gpufp.read_bursts(record("a", ["alpha", "beta"] * 24), device="cpu")
    assert bursts.reception.kind.tolist() == [0] * 48 and bursts.x.shape[1] * bursts.cutting.kinds[0].decimation >= 192


def test_format_1_keeps_its_channels_and_only_the_detection_that_was_chosen():
    stored = {"cut": "auto", "segment": 512, "lead": 0, "plan": {"decimation": 8, "centres": [0.1]}, "is_complex": True}
    stored |= {"detection": {"bins": 512, "gap": 128, "longest": 524288, "min_snr_db": 0.0}, **TUNING}
    cutting = Cutting.from_dict(stored)
    assert (cutting.detection.bins, cutting.detection.gap) == (None, 128)
    bursts = gathered(traffic(2, carrier=0.101, **NARROW)[0], cutting, labels=["a"], **TUNING)
    assert bursts.x.shape == (2, 512) and bursts.reception.frequency.tolist() == [4.001e8] * 2


def test_a_cutting_survives_json(band):
    assert Cutting.from_dict(json.loads(json.dumps(band.cutting.to_dict()))) == band.cutting


def test_bare_samples_keep_the_carriers_too():
    inputs = [traffic(3, carrier=carrier, **NARROW)[0] for carrier in (0.1, 0.13)]
    bursts = gpufp.read_bursts(inputs, labels=["a", "b"], device="cpu", **TUNING)
    assert len(set(bursts.reception.frequency)) == 1
    np.testing.assert_allclose(carriers(bursts) - 4e8, np.repeat([1e5, 1.3e5], 3), atol=700)


def test_bursts_of_many_lengths_give_rows_of_few():
    lengths = np.random.default_rng(0).integers(900, 1900, 30)
    x = on_air(320_000, [(5000 + 10_000 * n, packet(length, seed=n)) for n, length in enumerate(lengths)])
    bursts = gathered(x, labels=["a"])
    assert len(bursts.x) == 30 and len({len(row) for row in bursts.x}) <= 2


@pytest.mark.parametrize("channels", [1, 2])
def test_a_capture_with_no_bursts_decides_nothing(channels):
    for name in "ab":
        save(f"in/{name}/x_1Msps.cf32", traffic(3, **WIDE)[0])
    hiss = (noise(16_000).view(np.float32) * 100).astype(np.int16).reshape(-1, channels)
    wavfile.write("in/a/memo.wav", 8000, hiss)
    with pytest.warns(GpufpWarning, match="memo.wav: no burst"):
        bursts = gathered("in")
    cutting = bursts.cutting
    assert len(bursts.x) == 6
    assert [kind.sample_rate for kind in cutting.kinds] == [1e6] and cutting.is_complex


def test_a_searched_stretch_crosses_the_bus_once_and_gives_the_cpus_rows(band, costs):
    x = traffic(3, carrier=0.17, **NARROW)[0]
    dataset = Dataset.open(
        save("a.cs16", np.rint(x.view(np.float32) * 30_000).astype("<i2")), Options(**TUNING), band.cutting
    )
    (group,) = stretches(dataset.inputs, 1 << 24)
    cutter = Cutter(dataset.cutting, select_backend("cuda"))
    spans = cutter.find(group)
    dataset.inputs[0].kept.store = None
    with costs() as spent:
        (batch,) = cutter.read(spans)
    assert spent["launches"] <= 2
    again = Dataset.open("a.cs16", Options(**TUNING), band.cutting)
    spans = replace(spans, input=np.repeat(again.inputs, len(spans)))
    np.testing.assert_allclose(batch.samples.get(), again.read(spans, CPU).x, atol=1e-4)
