"""The receiver, newcomers and kinds, on tones whose only fingerprint is the carrier."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpufp.device import CPU
from gpufp.recognition import recogniser, tracker
from gpufp.recognition.fingerprinter import Fingerprinter, load
from gpufp.recognition.reception import Reception
from gpufp.recognition.verdicts import Verdicts
from tests.recognition.signals import received

CENTRE, RATE = 868e6, 50e3
HERTZ = np.array([-900, -520, -100, 0, 650, 1300])
TUNED = Reception(frequency=CENTRE, sample_rate=RATE)


def tones(hertz, seed=0, length=128):
    rng = np.random.default_rng(seed)
    return received(np.ones((len(hertz), length)), rng.normal(hertz, 3) / RATE, 30, rng)


def turns(count, emitters=6):
    return np.arange(count) % emitters


@pytest.fixture(scope="module")
def meter():
    return Fingerprinter("carrier", device="cpu").fit(tones(HERTZ[turns(240)]), turns(240), reception=TUNED)


@pytest.mark.parametrize("shift", [0, 100, -420, 9000])
@pytest.mark.parametrize("emitters", [turns(120), np.sort(turns(900))], ids=["in turn", "one after another"])
def test_a_shifted_receiver_is_found_and_corrected(meter, shift, emitters):
    verdicts = meter.identify(tones(HERTZ[emitters] + shift, 1), TUNED)
    assert verdicts.emitter.tolist() == emitters.tolist()
    np.testing.assert_allclose(verdicts.shift, shift, atol=5 * bool(shift))
    np.testing.assert_allclose(verdicts.carrier, CENTRE + HERTZ[emitters], atol=20)


@pytest.mark.parametrize("shifts", [np.linspace(0, 800, 1200), np.repeat([0, 700, -300], 400)], ids=["ramp", "steps"])
def test_the_receiver_is_followed_over_time(meter, shifts):
    follower = meter.recogniser_.tracker()
    verdicts = follower.judge(meter.recogniser_.measure(tones(HERTZ[turns(1200)] + shifts, 1), TUNED, CPU))
    assert np.mean(verdicts.emitter == turns(1200)) > 0.97 and np.median(np.abs(verdicts.shift - shifts)) < 20
    assert "the receiver moved every carrier by" in follower.remarks()[0] and "ppm) to +" in follower.remarks()[0]


@pytest.mark.parametrize("hertz", [[3000], [3000, 3650]], ids=["one", "two that fit a pair"])
def test_strangers_are_not_shifted_onto_known_emitters(meter, hertz):
    verdicts = meter.identify(tones(np.tile(hertz, 100), 1), TUNED)
    assert set(verdicts.emitter) == {"unknown"} and set(verdicts.reason) == {"carrier"} and not verdicts.shift.any()


def test_novelty_goes_on_growing_with_distance(meter):
    near, far, further = meter.novelty(tones([1300, 3300, 21_300], 1), TUNED)
    assert near < 1 < far and further / far == pytest.approx(10, rel=0.05)


def test_a_known_error_or_another_tuning_needs_no_other_emitter(meter):
    fast = Reception(frequency=CENTRE, sample_rate=RATE, ppm=2)
    assert meter.predict(tones([650 - 2e-6 * CENTRE]), fast).tolist() == [4]
    assert meter.identify(tones([650 - 5000]), Reception(frequency=CENTRE + 5000, sample_rate=RATE)).emitter == [4]
    assert meter.identify(tones([650])).carrier == pytest.approx(CENTRE + 650, abs=20)


def test_newcomers_keep_their_numbers_through_a_saved_state(meter):
    model, hertz = meter.recogniser_, np.r_[HERTZ, 2500, -3000, 4000]
    first = model.tracker()
    assert first.judge(model.measure(tones(hertz[turns(16, 8)]), TUNED, CPU)).stranger[5:8].tolist() == [-1, 0, 1]
    later = model.tracker(state=json.loads(json.dumps(first.state(), allow_nan=False)))
    assert later.judge(model.measure(tones(hertz[[8, 7, 0, 6, 8]], 1), TUNED, CPU)).stranger.tolist() == [
        2,
        1,
        -1,
        0,
        2,
    ]


def test_a_live_stream_finds_the_shift_from_bursts_that_come_one_at_a_time(meter):
    model, follower = meter.recogniser_, meter.recogniser_.tracker()
    measures = model.measure(tones(HERTZ[turns(30)] + 2000, 1), TUNED, CPU)
    named = [follower.judge(measures.take([row])).emitter[0] for row in range(30)]
    assert named[6:] == turns(30)[6:].tolist() and set(named[:2]) == {"unknown"}


@settings(max_examples=15)
@given(st.lists(st.integers(0, 400), max_size=6), st.booleans())
def test_batches_and_resuming_change_no_verdict(meter, cuts, resumes):
    model, hertz = meter.recogniser_, np.r_[HERTZ, 2500][turns(400, 7)] + np.repeat([0, 300], 200)
    measures = model.measure(tones(hertz, 1), TUNED, CPU)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracker, "WINDOW", 96)
        expected, follower, parts, pushed = model.tracker().judge(measures), model.tracker(), [], 0
        for stop in [*sorted(cuts), 400]:
            if resumes:
                follower, pushed = model.tracker(state=json.loads(json.dumps(follower.state()))), sum(map(len, parts))
            parts.append(follower.push(measures.take(slice(pushed, stop))))
            pushed = stop
        found = Verdicts.joined([*parts, follower.flush()], model.classes)
    np.testing.assert_equal(found.to_dict(), expected.to_dict())


def test_of_many_emitters_the_likeliest_are_enough():
    hertz = 200.0 * np.arange(-40, 40)
    model = Fingerprinter("carrier", device="cpu").fit(tones(hertz.repeat(6)), np.arange(80).repeat(6))
    assert model.recogniser_.measure(tones(hertz), None, CPU).candidates.shape == (80, recogniser.MOST_CANDIDATES)
    assert model.predict(tones(hertz, 1)).tolist() == model.predict_proba(tones(hertz, 1)).argmax(axis=1).tolist()
    assert model.predict(tones(hertz, 1)).tolist() == list(range(80))


def test_each_kind_has_its_own_emitters(tmp_path):
    labels, kinds = np.array(list("abc"))[turns(30, 3)], (turns(30, 3) == 2).astype(int)
    x = [
        *map(
            lambda hertz, kind: tones([hertz], int(hertz), 128 >> kind)[0],
            np.tile([0, 900, 0], 10) + np.arange(30) // 3,
            kinds,
        )
    ]
    model = Fingerprinter("carrier", device="cpu").fit(x, labels, reception=Reception(kinds, CENTRE, RATE))
    model.add_emitter(tones([0, 0, 0]), "d", reception=Reception(2, CENTRE, RATE)).save(tmp_path / "model")
    heard = Reception([0, 0, 1, 2, -1, 1], CENTRE, RATE)
    verdicts = load(tmp_path / "model", device="cpu").identify(tones([0, 900, 0, 0, 0, 20e3], 1), heard)
    assert verdicts.emitter.tolist() == [*"abcd", "unknown", "unknown"]
    assert verdicts.reason.tolist() == [None] * 4 + ["kind", "carrier"] and verdicts.nearest[4] is None
    assert verdicts.vote([0, 1, 2, 3, 3, 4]).emitter.tolist() == [*"abcd", "unknown"]
    assert np.isnan(model.transform(tones([0] * 6), heard)).all(axis=1).tolist() == [False] * 4 + [True, False]


def test_verdicts_become_a_data_frame(meter):
    pytest.importorskip("pandas")
    frame = meter.identify(tones([0, 3000]), TUNED).to_pandas()
    assert frame["emitter"].tolist() == [3, "unknown"] and frame["stranger"].tolist() == [-1, 0]
