import json
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufp.bursts import ChannelPlan, choose_plan
from gpufp.errors import UsageError

RATE, SPACING, WIDTH = 2e6, 41_667, 26_500


def plan_for(hertz, width=WIDTH):
    return choose_plan(np.asarray(hertz) / RATE, np.full(len(hertz), width / RATE))


@pytest.mark.parametrize("spread", [500, 3000, 9000])
def test_emitters_on_one_channel_share_its_centre(spread):
    rng = np.random.default_rng(0)
    channels = SPACING * rng.integers(-3, 4, size=500)
    hertz = channels + rng.choice([-1, -0.3, 0.4, 1], 500) * spread + rng.normal(0, 300, 500)
    plan = plan_for([*hertz, SPACING / 2])
    assert 15 <= plan.decimation <= 25
    centres = plan.centre_for(hertz / RATE) * RATE
    assert len(set(centres)) == 7
    assert centres == pytest.approx(channels, abs=1000)


def test_two_emitters_whose_spectra_overlap_keep_their_difference():
    assert len(plan_for([90e3, 110e3] * 10).centres) == 1


@pytest.mark.parametrize("bandwidths", [[0.5] * 9, [0.1] * 9, [0.01] * 6 + [0.5] * 3, [np.nan] * 9])
def test_bursts_that_are_not_narrow_are_left_alone(bandwidths):
    plan = choose_plan([0.1] * 9, bandwidths)
    assert plan == ChannelPlan() == choose_plan([], [])
    assert plan.centre_for([0.1, -0.4, np.nan]).tolist() == [0, 0, 0]


@given(st.lists(st.floats(-0.5, 0.5), min_size=1, max_size=200), st.floats(1e-4, 0.08), st.floats(-0.5, 0.5))
def test_any_burst_ends_up_in_the_passband(trained, width, frequency):
    plan = choose_plan(trained, [width] * len(trained))
    if plan.decimation > 1:
        assert (abs(frequency - plan.centre_for(frequency)) + width / 2) * plan.decimation <= 0.38
    assert ChannelPlan(**json.loads(json.dumps(asdict(plan)))) == plan


def test_doppler_gets_a_fixed_grid():
    hertz = np.random.default_rng(0).uniform(-300e3, 300e3, 2000)
    plan = plan_for(hertz)
    assert (plan.decimation, plan.centres) == (25, ())
    assert plan.centre_for(np.array([19e3, 21e3, -101e3]) / RATE) * RATE == pytest.approx([20e3, 20e3, -100e3])


@pytest.mark.parametrize("fields", [{"decimation": 0}, {"decimation": 2.5}, {"centres": [np.nan]}])
def test_refuses_a_bad_plan(fields):
    with pytest.raises(UsageError, match=next(iter(fields))):
        ChannelPlan(**fields)
