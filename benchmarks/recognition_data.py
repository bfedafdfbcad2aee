"""The bursts of the recognition trials, as arrays. `data` is the folder that GPUFP_DATA names."""

import csv
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

SETTINGS = ("wired", "room")
NOISES = ("clean", "gaussian", "impulsive")
MODULATIONS = ("FSK", "BPSK")
LAST_EARLY_FILE = 21
"""The first cut that leaves two bursts of every tyre sensor to train on."""


def _unit_power(x: np.ndarray) -> np.ndarray:
    return x / np.sqrt(np.mean(np.abs(x) ** 2, axis=1, keepdims=True))


def lora(data: Path, setting: str, noise: str = "clean") -> tuple[np.ndarray, np.ndarray]:
    """Bursts and their boards from 0. Gaussian noise is at -3 dB; impulsive has alpha 1.5 and scale 0.2."""
    files = sorted((data / "lora" / setting).glob("*/*.cfile"))
    x = _unit_power(np.array([np.fromfile(file, np.complex64) for file in files]))
    boards = np.unique([file.parent.name for file in files], return_inverse=True)[1]
    rng = np.random.default_rng(SETTINGS.index(setting))
    gauss = rng.standard_normal(x.shape) + 1j * rng.standard_normal(x.shape)
    if noise == "gaussian":
        x = x + gauss * np.sqrt(10**0.3 / 2)
    if noise == "impulsive":
        x = x + 0.2 * np.sqrt(2 * positive_stable(0.75, x.shape, rng)) * gauss
    return _unit_power(x).astype(np.complex64), boards


def moved(x: np.ndarray, ppm: float | np.ndarray) -> np.ndarray:
    """LoRa bursts, at 915 MHz and 250 kS/s, with every carrier that much higher. `ppm` may have a value for each."""
    turns = np.reshape(ppm, (-1, 1)) * (915 / 250e3) * np.arange(x.shape[1])
    return x * np.exp(2j * np.pi * turns).astype(np.complex64)


def positive_stable(index: float, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Drawn here, and not by the simulator, so that the trial's noise stays the same whatever the product does."""
    angle, wait = rng.uniform(0, np.pi, shape), rng.exponential(size=shape)
    tail = (np.sin((1 - index) * angle) / wait) ** ((1 - index) / index)
    return np.sin(index * angle) / np.sin(angle) ** (1 / index) * tail


def addressed(modulation: str, addresses: np.ndarray, radios: np.ndarray, seed: int) -> np.ndarray:
    """Packets of a preamble, an address and data at 20 dB. Radios of different numbers differ in carrier and filter."""
    rng, count = np.random.default_rng(seed), len(radios)
    preamble = np.tile([int(bit) for bit in f"{0xAAAA2DD4:b}"], (count, 1))
    levels = (2.0 * np.c_[preamble, addresses, rng.integers(2, size=(count, 32))] - 1).repeat(8, axis=1)
    levels = np.array([gaussian_filter1d(row, 1.3 + 0.1 * radio) for row, radio in zip(levels, radios, strict=True)])
    sent = np.exp(0.28j * levels.cumsum(axis=1)) if modulation == "FSK" else levels
    carriers = rng.normal(0.02 + 1e-3 * radios, 1e-4)
    turns = np.outer(carriers, np.arange(sent.shape[1])) + rng.random((count, 1))
    noise = rng.standard_normal((count, 2 * sent.shape[1])).view(complex) * np.sqrt(0.01 / 2)
    return (sent * np.exp(2j * np.pi * turns) + noise).astype(np.complex64)


def tyres(data: Path, jitter: int = 0, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first 512 samples of each burst, its sensor and its file's number. Starts are up to `jitter` samples off."""
    with (data / "tpms" / "labels.csv").open() as lines:
        rows = list(csv.DictReader(lines))
    rng, bursts = np.random.default_rng(seed), []
    for row in rows:
        start = int(row["start"]) + rng.integers(-jitter, jitter + 1)
        codes = np.fromfile(data / "tpms" / row["file"], np.uint8, count=2 * 512, offset=2 * start)
        bursts.append((codes.astype(np.float32) - 127.5).view(np.complex64))
    return np.array(bursts), np.array([row["label"] for row in rows]), np.array([int(row["file"][1:4]) for row in rows])
