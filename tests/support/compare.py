from pathlib import Path

import numpy as np

REFERENCE_VALUES = Path(__file__).parents[1] / "reference_values"


def relative_error(found, expected):
    """The largest difference over the largest value. NaN fails any comparison that is made with it."""
    assert found.shape == expected.shape
    return np.abs(found - expected).max() / np.abs(expected).max()


def keyed_signals(count, length, is_complex=True, seed=0):
    """Noisy QPSK with random symbol lengths, carriers and noise levels."""
    rng, n = np.random.default_rng(seed), np.arange(length)
    symbols = np.take_along_axis(rng.integers(4, size=(count, length)), n // rng.choice([2, 8, 32], (count, 1)), 1)
    x = np.exp(2j * np.pi * (symbols / 4 + rng.uniform(-0.4, 0.4, (count, 1)) * n))
    x += rng.standard_normal((count, 2 * length)).view(complex) * rng.uniform(0.05, 1, (count, 1))
    return x.astype(np.complex64) if is_complex else x.real.astype(np.float32)
