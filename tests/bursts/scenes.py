"""Recordings with known bursts, and a score for what was found in them."""

import csv
from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.signal

from gpufp.bursts import find_bursts
from gpufp.captures import open_capture
from gpufp.simulate import write_capture


def gaussian(rng, count):
    """Unit power."""
    return rng.standard_normal(2 * count, np.float32).view(np.complex64) * np.float32(0.5**0.5)


def alpha_stable(rng, count, alpha):
    """Isotropic, and the same as `gaussian` when alpha is 2."""
    half, angle = alpha / 2, rng.uniform(0, np.pi, count)
    tail = (np.sin((1 - half) * angle) / rng.exponential(size=count)) ** ((1 - half) / half)
    return (np.sqrt(np.sin(half * angle) / np.sin(angle) ** (1 / half) * tail) * gaussian(rng, count)).astype("c8")


def _held(values, count, width):
    return values[(np.arange(count) * width).astype(int)]


def _shaped(samples, width, roll_off):
    beyond = (np.abs(scipy.fft.fftfreq(len(samples))) / width - (1 - roll_off) / 2) / roll_off
    return scipy.fft.ifft(scipy.fft.fft(samples) * np.cos(np.pi / 2 * np.clip(beyond, 0, 1)))


def _symbols(rng, count):
    return 1j ** rng.integers(4, size=count)


def _qpsk(rng, count, width, tone=0):
    period = round(1 / width)
    train = np.zeros(scipy.fft.next_fast_len(count // period + 16) * period, complex)
    train[period // 2 :: period] = _symbols(rng, len(train) // period)
    train[period // 2 :: period][:tone] = train[period // 2 :: period][-4:] = 1
    return _shaped(train, 1 / period, 0.4)[:count]


def _fsk(rng, count, width, index):
    bits = _held(rng.choice([-1, 1], count), count, width / (1 + index))
    return np.exp(1j * np.pi * width * index / (1 + index) * np.cumsum(bits))


def _ook(rng, count, width):
    bits = rng.integers(2, size=count)
    bits[0] = 1
    samples = _held(np.stack([bits, 1 - bits], axis=1).ravel(), count, width)
    samples[-round(1 / width) :] = 1
    return samples


def _chirps(rng, count, width):
    period = round(256 / width)
    phase = (np.arange(count) / period + _held(rng.random(count), count, 1 / period)) % 1
    return np.exp(2j * np.pi * width * np.cumsum(phase - 0.5))


WAVEFORMS = {
    "tone": lambda rng, count, width: np.ones(count),
    "noise": lambda rng, count, width: _shaped(gaussian(rng, scipy.fft.next_fast_len(count)), width, 0.01)[:count],
    "qpsk": _qpsk,
    "iridium": lambda rng, count, width: _qpsk(rng, count, width, tone=rng.choice([16, 64])),
    "square": lambda rng, count, width: _held(_symbols(rng, count), count, width),
    "msk": lambda rng, count, width: _fsk(rng, count, width, 0.5),
    "fsk": lambda rng, count, width: _fsk(rng, count, width, 8),
    "ook": _ook,
    "chirps": _chirps,
}


class Planted(NamedTuple):
    start: int
    length: int
    frequency: float
    width: float
    snr_db: float
    """Against noise of unit power, in `width`."""
    kind: str = "qpsk"


def plant(samples, bursts, rng):
    for start, length, frequency, width, snr_db, kind in bursts:
        wave = WAVEFORMS[kind](rng, length, width)
        wave = wave * np.sqrt(10 ** (snr_db / 10) * width / np.mean(np.abs(wave) ** 2))
        samples[start : start + length] += wave * np.exp(2j * np.pi * (frequency * np.arange(length) + rng.random()))
    return samples


def train(rng, count, length, width, snr_db, kind="qpsk", pause=20_000, background=gaussian):
    """Bursts one after another, each on a frequency of its own. Gives the samples and the bursts."""
    starts = pause + np.arange(count) * (length + pause) + rng.integers(pause // 4, size=count)
    frequencies = rng.uniform(-1, 1, count) * max(0.47 - width, 0)
    bursts = [Planted(int(a), length, f, width, snr_db, kind) for a, f in zip(starts, frequencies, strict=True)]
    return plant(background(rng, int(starts[-1]) + length + pause), bursts, rng), bursts


def traffic(rng, samples, rate, snr_db, load, background=gaussian):
    """Iridium-like frames on channels 41.667 kHz apart, each of which is busy for the share `load` of the time."""
    bursts, period = [], round(rate / 25e3)
    for channel in np.arange(-0.4, 0.4, 41_667 / rate):
        start = 0
        while (
            start := start + 60 * period + int(rng.exponential(period * (160 / load - 220)))
        ) < samples - 200 * period:
            length, frequency = int(rng.integers(131, 192)) * period, channel + rng.uniform(-2e3, 2e3) / rate
            bursts.append(Planted(start, length, frequency, 1 / period, rng.uniform(*snr_db), "iridium"))
            start += length
    return plant(background(rng, samples), bursts, rng), sorted(bursts)


def back_to_back(rng, count, length, pause, width, kind, snr_db=25):
    """Packets on one channel."""
    bursts = [Planted(9000 + n * (length + pause), length, 0.1, width, snr_db, kind) for n in range(count)]
    return plant(gaussian(rng, count * (length + pause) + 20_000), bursts, rng), bursts


def beside_a_neighbour(rng, count, kind, frequency, width=1 / 32):
    """Short bursts at 15 dB, each during a long one that is 30 dB stronger."""
    strong = [Planted(20_000 + 50_000 * n, 30_000, 0.1, width, 45, kind) for n in range(count)]
    places = [(burst.start + int(rng.integers(2000, 24_000)), int(rng.integers(2000, 3000))) for burst in strong]
    bursts = strong + [Planted(*place, frequency, 1 / 32, 15) for place in places]
    return plant(gaussian(rng, 50_000 * (count + 1)), bursts, rng), bursts


def fm_station(rng, count, audio=0.002, deviation=0.04):
    """Its frequency at each sample. The programme is noise that grows louder and softer."""
    sound = scipy.signal.sosfilt(scipy.signal.butter(2, 2 * audio, output="sos"), rng.standard_normal(count))
    sound *= (1 + 0.7 * np.sin(np.arange(count) / 40_000)) / (2.5 * sound.std())
    return 0.25 + deviation * np.clip(sound, -1, 1)


def drifting_carrier(rng, count, drift=0.1):
    return np.linspace(0.3, 0.3 - drift, count)


def beside_a_carrier(rng, count, frequencies, amplitude=10):
    """Bursts at 20 dB beside a signal that never stops, whose frequency `frequencies(rng, samples)` gives."""
    places = [(15_000 + 30_000 * n + int(rng.integers(9000)), 5000, rng.uniform(-0.4, 0.1)) for n in range(count)]
    bursts, size = [Planted(*place, 1 / 32, 20) for place in places], 30_000 * (count + 1)
    carrier = amplitude * np.exp(2j * np.pi * np.cumsum(frequencies(rng, size)))
    return plant(gaussian(rng, size) + carrier.astype("c8"), bursts, rng), bursts


def telegram(rng, samples, start, frequency, amplitude, pulse=125, pauses=(500, 1000), count=37):
    """Adds pulses whose pauses carry the data, each with a phase of its own. Gives the end of the last."""
    starts = start + np.r_[0, np.cumsum(pulse + rng.choice(pauses, count - 1))]
    for first in starts:
        samples[first : first + pulse] += amplitude * np.exp(2j * np.pi * (frequency * np.arange(pulse) + rng.random()))
    return starts[-1] + pulse


def clipped(samples, rail):
    return np.clip(samples.view(np.float32), -rail, rail).view(np.complex64)


def simulated(path, **options):
    """The samples and the bursts of `gpufp simulate`."""
    capture = open_capture(write_capture(path, overwrite=True, **options).meta)
    rate, marks = capture.sample_rate, capture.annotations
    return capture[:], [Planted(a.start, a.length, (a.low + a.high) / 2 / rate, 25e3 / rate, np.nan) for a in marks]


def rows_of_messages(folder):
    """For each kind of device, how many rows overlap the first 20 ms of each of its messages."""
    with (folder / "messages.csv").open() as file:
        messages = list(csv.DictReader(file))
    counts = defaultdict(list)
    for name, rows in groupby(messages, key=lambda row: row["file"]):
        capture = open_capture(folder / "messages" / name)
        found = find_bursts(capture, device="cpu")
        for row in rows:
            # One label lies past the end of its file, by just the file's length.
            start, length = int(row["start"]) % len(capture), min(int(row["length"]), int(0.02 * capture.sample_rate))
            overlap = (found.start < start + length) & (found.start + found.length > start)
            counts[name.split("/")[0]].append(int(overlap.sum()))
    return {kind: np.array(rows) for kind, rows in counts.items()}


class Score(NamedTuple):
    found: int
    extra: int
    start_errors: np.ndarray
    length_errors: np.ndarray


def score(found, bursts):
    """A row matches one burst if its frequency is in that burst's band and it starts near the burst's start."""
    taken, errors = set(), []
    for burst in bursts:
        late = found.start - burst.start
        near = np.abs(late) <= min(max(burst.length / 2, 512), 4096)
        in_band = np.abs((found.frequency - burst.frequency + 0.5) % 1 - 0.5) <= max(burst.width / 2, 0.003)
        if rows := set(np.flatnonzero(near & in_band)) - taken:
            taken.add(row := min(rows, key=lambda row: abs(late[row])))
            errors.append((late[row], found.length[row] - burst.length))
    return Score(len(taken), len(found) - len(taken), *np.array(errors, int).reshape(-1, 2).T)
