"""Transmitters and their impairments. Time is in symbols and frequency in cycles a symbol, so any sample rate fits."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from gpufp.errors import UsageError, check_whole
from gpufp.simulate.checks import Stream, check_between, generator

MOST_EMITTERS = 10_000


@dataclass(frozen=True, kw_only=True)
class Emitter:
    """One transmitter. The defaults are the model's nominal values, which `make_emitters` scatters.

    >>> Emitter(name="hot", carrier_offset=0.01, compression=0.2).rise
    1.5
    """

    name: str
    carrier_offset: float = 0.0
    drift: float = 0.0
    """Change of the carrier's frequency in each symbol of a burst."""
    wander: float = 0.001
    """Standard deviation of the carrier from burst to burst."""
    clock_error: float = 0.0
    """Relative error of the symbol rate."""
    iq_gain: float = 0.0
    """Relative excess gain of the Q branch."""
    iq_skew: float = 0.0
    """Radians by which the Q branch misses a right angle."""
    leakage: complex = 0j
    """Carrier that bypasses the modulator, as a share of the signal's amplitude."""
    compression: float = 0.1
    """The amplifier's gain is 1 / sqrt(1 + compression * power)."""
    am_to_pm: float = 0.1
    """Radians that the amplifier turns the phase at unit power."""
    phase_noise: float = 0.005
    """Radians that the oscillator's phase walks in one symbol."""
    rise: float = 1.5
    """Symbols until the amplitude reaches 63 %."""
    overshoot: float = 0.3
    ring_period: float = 5.0
    ring_decay: float = 4.0
    pull: float = 0.05
    """The synthesiser's frequency error at turn-on."""
    pull_decay: float = 3.0
    unsteadiness: float = 0.001
    """Relative standard deviation of the rise, overshoot and pull from burst to burst."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise UsageError(f"an emitter's name is {self.name!r}; give some text")
        for field in ("rise", "ring_period", "ring_decay", "pull_decay"):
            check_between(field, getattr(self, field), 1e-3, 1e3)
        for field in ("wander", "compression", "phase_noise", "overshoot"):
            check_between(field, getattr(self, field), 0, 1e3)
        for field in ("carrier_offset", "drift", "iq_gain", "iq_skew", "am_to_pm", "pull"):
            check_between(field, getattr(self, field), -1e3, 1e3)
        check_between("the size of leakage", abs(self.leakage), 0, 1e3)
        check_between("clock_error", self.clock_error, -0.5, 0.5)
        check_between("unsteadiness", self.unsteadiness, 0, 1)


# Standard deviations between emitters at a spread of 1: added to the nominal value, or of its logarithm.
_ADDED = {"carrier_offset": 0.01, "drift": 1e-5, "clock_error": 5e-5, "iq_gain": 0.04, "iq_skew": 0.04}
_LEAKAGE = 0.02
_SCALED = {
    "compression": 0.4,
    "am_to_pm": 0.4,
    "phase_noise": 0.3,
    "rise": 0.15,
    "overshoot": 0.3,
    "ring_period": 0.15,
    "ring_decay": 0.15,
    "pull": 0.3,
    "pull_decay": 0.15,
}


def make_emitters(count: int, *, spread: float = 1.0, seed: int = 0) -> list[Emitter]:
    """Emitters of one model, which differ by `spread` times its tolerances; at 0 they are identical.

    A longer list begins with the shorter one, so one more emitter is a stranger among known ones.

    >>> make_emitters(5)[:4] == make_emitters(4)
    True
    """
    check_whole("the number of emitters", count, 1, MOST_EMITTERS)
    check_between("spread", spread, 0, 5)
    return [_scattered(f"emitter-{n + 1:02}", spread, generator(seed, Stream.EMITTER, n)) for n in range(count)]


def _scattered(name: str, spread: float, rng: np.random.Generator) -> Emitter:
    added = {field: rng.normal(0, spread * size) for field, size in _ADDED.items()}
    scaled = {field: getattr(Emitter, field) * rng.lognormal(0, spread * size) for field, size in _SCALED.items()}
    return Emitter(name=name, leakage=complex(*rng.normal(0, spread * _LEAKAGE, 2)), **added, **scaled)


def as_emitters(emitters: int | Sequence[Emitter]) -> list[Emitter]:
    """A number stands for `make_emitters(number)`, so that another seed gives new bursts of the same emitters."""
    if isinstance(emitters, Integral):
        return make_emitters(int(emitters))
    if not (isinstance(emitters, Sequence) and emitters and all(isinstance(each, Emitter) for each in emitters)):
        raise UsageError("emitters must be a whole number or a list of at least one Emitter, as from make_emitters")
    return list(emitters)


def phasor(cycles: np.ndarray) -> np.ndarray:
    """exp(2 pi j cycles) in single precision. Whole turns go first, so a long burst loses no accuracy."""
    angle = (cycles - np.rint(cycles)).astype(np.float32) * np.float32(2 * np.pi)
    result = np.empty(angle.shape, np.complex64)
    result.real, result.imag = np.cos(angle), np.sin(angle)
    return result


def transmit(emitter: Emitter, ideal: np.ndarray, time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What `emitter` radiates for `ideal` [burst, sample], at even steps of `time` in symbols since its turn-on."""
    rows = len(ideal)
    skewed = np.complex64(1j * (1 + emitter.iq_gain) * np.exp(1j * emitter.iq_skew))
    modulated = ideal.real + skewed * ideal.imag + np.complex64(emitter.leakage)

    on = np.maximum(time, 0).astype(np.float32)
    variation = rng.lognormal(0, emitter.unsteadiness, (3, rows, 1))
    rise, overshoot, pull = (variation * [[[emitter.rise]], [[emitter.overshoot]], [[emitter.pull]]]).astype(np.float32)
    ringing = _decay(on / emitter.ring_decay) * np.cos(on * (2 * np.pi / emitter.ring_period))
    amplitude = (1 - _decay((on / rise) ** 2)) * (1 - overshoot * ringing)

    power = modulated.real**2 + modulated.imag**2
    amplitude *= np.sqrt((1 + emitter.compression) / (1 + emitter.compression * power))

    step = float(time[0, -1] - time[0, 0]) / max(time.shape[1] - 1, 1)
    walk = rng.standard_normal(time.shape, np.float32).cumsum(axis=1) * (emitter.phase_noise * step**0.5)
    settling = pull * emitter.pull_decay * (1 - _decay(on / emitter.pull_decay))
    carrier = rng.normal(emitter.carrier_offset, emitter.wander, (rows, 1))
    cycles = rng.random((rows, 1)) + time * (carrier + emitter.drift / 2 * time)
    cycles += settling + (walk + emitter.am_to_pm * power) / (2 * np.pi)
    return modulated * amplitude * phasor(cycles)


def _decay(exponent: np.ndarray) -> np.ndarray:
    """exp(-exponent), stopping short of denormal numbers, which are slow."""
    return np.exp(-np.minimum(exponent, 30))
