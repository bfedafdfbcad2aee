"""Each rule for joining and dropping tracks, on two tracks that only it tells apart."""

import numpy as np
import pytest

from gpufp.bursts.linking import packets, trains, without_by_products
from gpufp.bursts.tracks import Tracks

PACKET, PULSES, TONE = (0.5, 0.4), (0.3, 0.05), (0.0, 0.0)  # Decorrelation and dephasing.
LIMITS = 1024, 1 << 15


def track(start, stop, frequency, power, kind=PACKET, width=20.0):
    on = stop - start
    return start, stop, 6, 6, frequency, width, width + 3, on, power * on, power, 1e3, *kind, 1


def tracks(*rows):
    return Tracks(*np.array(rows, float).T)


HOST, KEYED = track(1000, 3000, 100, 1e6), track(1000, 3000, 100, 1e6, PULSES)
BY_PRODUCTS = {
    "touching": (HOST, track(1500, 2500, 122, 1e5)),
    "a tone just outside": (track(1000, 3000, 100, 1e6, width=100), track(1500, 2500, 200, 5e5, PULSES)),
    "sidebands of pulses": (KEYED, track(1500, 2500, 160, 1e4)),
    "a click at an edge": (HOST, track(1000, 1020, 500, 5e5)),
    "a far weaker click": (HOST, track(2000, 2020, 500, 5e3)),
    "a click among pulses": (KEYED, track(2000, 2020, 500, 4e4)),
    "far weaker, with one edge": (HOST, track(1000, 2000, 500, 4e4)),
    "keyed tones with one edge": (KEYED, track(1500, 3000, 500, 8e5, PULSES)),
    "weaker, with both edges": (HOST, track(1000, 3000, 500, 1e5)),
    "pulses with both edges": (HOST, track(1000, 3000, 500, 5e5, PULSES)),
    "a filter's leak": (HOST, track(950, 970, 100, 1e4)),
    "overlapping": (HOST, track(2500, 3500, 110, 1e5)),
    "a faint sidelobe that runs on": (HOST, track(2500, 3500, 500, 90)),
}
OTHERS = {
    "within, 30 dB weaker": (HOST, track(1500, 2500, 140, 1e3)),
    "within pulses, far from them": (KEYED, track(1500, 2500, 500, 1e4)),
    "alike, with both edges": (HOST, track(1000, 3000, 500, 8e5)),
    "steady tones with one edge": (track(1000, 3000, 100, 1e6, TONE), track(1500, 3000, 500, 8e5, TONE)),
    "on a rise of the noise": (track(0, 9000, 100, 4e3, width=900), track(1500, 2500, 200, 2e4)),
}


@pytest.mark.parametrize("case", BY_PRODUCTS)
def test_one_transmitter(case):
    assert without_by_products(tracks(*BY_PRODUCTS[case]), *LIMITS).start.tolist() == [1000]


@pytest.mark.parametrize("case", OTHERS)
def test_two_transmitters(case):
    assert len(without_by_products(tracks(*OTHERS[case]), *LIMITS).start) == 2


def test_two_tones_have_the_middle_and_the_width_of_both():
    tones = tracks(track(0, 900, 1000, 1e6, PULSES, 4), track(0, 900, 56, 0.99e6, PULSES, 4))
    joined = without_by_products(tones, *LIMITS)
    assert (joined.frequency[0], joined.width[0]) == pytest.approx((16, 90), abs=1)
    assert not joined.is_plain[0]


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        (HOST, track(3002, 4000, 104, 5e5), 1),
        (HOST, track(3020, 4000, 100, 1e6), 2),
        (HOST, track(3000, 4000, 130, 1e6), 2),
        (HOST, track(3000, 4000, 100, 1e4), 2),
        (KEYED, track(3020, 4000, 100, 1e6, PULSES), 1),
        (track(1000, 3000, 100, 150), track(3040, 4000, 100, 150), 1),
    ],
    ids=["continued", "paused", "next-channel", "other-level", "a-tone-pauses", "a-weak-one-fades"],
)
def test_packets(first, second, count):
    assert len(packets(tracks(first, second), 0, *LIMITS).start) == count


@pytest.mark.parametrize(
    ("second", "count"),
    [
        (track(3100, 4000, 104, 5e5, PULSES), 1),
        (track(3100, 3110, 100, 1e6), 1),
        (track(3100, 4000, 100, 1e6), 2),
        (track(3200, 4000, 100, 1e6, PULSES), 2),
        (track(3100, 4000, 115, 1e6, PULSES), 2),
        (track(3100, 4000, 100, 5e4, PULSES), 2),
    ],
    ids=["pulses", "too-brief-to-tell", "packet", "late", "other-carrier", "other-level"],
)
def test_trains(second, count):
    assert len(trains(tracks(KEYED, second), 150, *LIMITS).start) == count
