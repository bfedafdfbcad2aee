"""Small captures with known contents, written without the product's own writers."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import gpufp

# Small maps keep these tests about files, not about arithmetic.
SMALL = {"features": "entropies", "times": 16, "bins": 16, "nfft": 16}
SMALL_FLAGS = [text for name, value in SMALL.items() for text in (f"--{name}", str(value))]
ENTROPIES = ["singular_value_entropy", "slice_entropy", "marginal_entropy"]


def noise(count, seed=0, level=1.0):
    return (np.random.default_rng(seed).standard_normal(2 * count) * level).astype(np.float32).view(np.complex64)


def steady(count, seed=0):
    """Always on, so there is no quiet time and no DC is taken away."""
    symbols = np.repeat(np.random.default_rng(seed).integers(4, size=count // 8 + 1), 8)[:count]
    return (0.5 * np.exp(0.5j * np.pi * symbols) + noise(count, seed, 0.02)).astype(np.complex64)


def preamble(time, offset):
    """A narrow waveform that every emitter sends, at an `offset` in cycles for each unit of `time`."""
    phase = 4 * np.sin(time / 97) + 3 * np.sin(time / 41 + 1) + 2 * np.sin(time**2 / 31_000)
    return np.exp(1j * (phase + 2 * np.pi * offset * time))


def save(name, samples):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    np.asarray(samples).tofile(name)
    return str(name)


def save_sigmf(stem, samples, annotations=(), captures=({"sample_start": 0},), **header):
    def core(fields):
        return {f"core:{key}": value for key, value in fields.items()}

    if samples is not None:
        save(f"{stem}.sigmf-data", samples)
    meta = {
        "global": core({"datatype": "cf32_le", "version": "1.2.0"} | header),
        "captures": list(map(core, captures)),
        "annotations": list(map(core, annotations)),
    }
    Path(f"{stem}.sigmf-meta").write_text(json.dumps(meta))
    return f"{stem}.sigmf-meta"


def extracted(inputs, **options):
    gpufp.extract(inputs, "table.parquet", overwrite=True, **(SMALL | {"device": "cpu"} | options))
    return pq.read_table("table.parquet")


def entropies_in(table):
    return np.stack([table[name].to_numpy() for name in ENTROPIES], 1)


def small_entropies(x):
    return gpufp.entropies(x, times=16, bins=16, nfft=16, device="cpu")


def assert_close(found, expected):
    """The tolerance for entropies, whose hard threshold can flip a cell."""
    assert np.array_equal(np.isnan(found), np.isnan(expected))
    errors = np.abs(found - expected)[~np.isnan(found)]
    assert np.median(errors) < 1e-4 and errors.max() < 2e-2


def assert_same_table(found, expected):
    assert found.drop(ENTROPIES).equals(expected.drop(ENTROPIES))
    assert_close(entropies_in(found), entropies_in(expected))
