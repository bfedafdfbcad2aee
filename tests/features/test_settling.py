import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from benchmarks import recognition_data as trials
from gpufp.features.settling import NAMES, PHASE_NAMES
from gpufp.simulate import labelled_bursts
from tests.features.radios import fitted, fsk, named_right, read
from tests.recognition.signals import received

BITS = np.random.default_rng(0).integers(2, size=(1, 48))
SIZES = np.tile([-1, 1], 200)[:, None]


def gaps(sent, snr_db=30):
    """Half the difference between the two radios, trained at 30 dB."""
    x, later = (received(sent, 0.1, each, np.random.default_rng(each)) for each in (30, snr_db))
    return {name: np.mean(values * SIZES[:, 0]) for name, values in read(fitted("settling", x), later).items()}


@pytest.mark.parametrize("snr_db", [30, 10])
def test_a_step_response_is_measured_in_its_own_units_at_any_snr(snr_db):
    sent = fsk(BITS)
    jumps = np.diff(np.unwrap(np.angle(sent[0])), 2, prepend=[0, 0])
    response = np.interp(np.arange(32), [8, 15, 26], [0, 0.2, 0])
    found = gaps(sent * np.exp(1j * SIZES * np.convolve(jumps, response)[: sent.shape[1]]), snr_db)
    expected = np.interp([8, 10, 12, 15, 18, 22, 26], np.arange(32), response)
    np.testing.assert_allclose([found[name] for name in PHASE_NAMES[13:20]], expected, atol=0.05)


def test_the_deviation_is_relative():
    found = gaps(np.concatenate([fsk(BITS, index=0.7 * (1 + 0.02 * size)) for size in SIZES[:, 0]]))
    assert found["settling_deviation"] == pytest.approx(0.02, rel=0.15)


def test_it_steps_aside_for_phase_keying():
    assert "not frequency modulated" in fitted("settling", labelled_bursts(2, bursts=8).x).families[0].stepped_aside


def test_it_names_lora_boards_in_another_setting_and_does_not_know_their_carriers(data):
    (x, boards), (later, truth) = (trials.lora(data, setting) for setting in trials.SETTINGS)
    features = fitted("carrier,settling", x, boards)
    assert named_right(features, NAMES, x, boards, later, truth) > 0.9

    found = read(features, x)
    values, carriers = np.array([found[name] / found[name].std() for name in NAMES]).T, found["carrier_frequency"]
    guesses = cross_val_predict(Ridge(10), values, carriers / carriers.std(), groups=boards, cv=LeaveOneGroupOut())
    assert r2_score(carriers / carriers.std(), guesses) < 0.3
