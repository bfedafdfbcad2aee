"""The studies' baselines against known values, and their commands at a small size."""

import sys

import numpy as np
import pytest

from benchmarks.studies import baselines

TONE = np.cos(0.2 * np.arange(2048))[None]
NOISY = TONE + 0.5 * np.random.default_rng(0).standard_normal(TONE.shape)


def test_lms_recovers_a_tone():
    assert np.var((baselines.lms_denoise(NOISY) - TONE)[:, 500:]) < 0.25 / 4


def test_ceemd_removes_the_fastest_half_of_the_noise():
    pytest.importorskip("PyEMD")
    assert np.var(baselines.ceemd_denoise(NOISY, pairs=3) - TONE) < 0.25 * 0.6


def test_box_dimensions_of_a_line_and_a_random_walk():
    walk = np.random.default_rng(0).standard_normal(1 << 16).cumsum()
    line, rough = baselines.box_dimensions(np.stack([np.arange(len(walk), dtype=float), walk]))
    np.testing.assert_allclose(line, 1, atol=1e-6)
    assert np.median(rough) == pytest.approx(1.5, abs=0.1)


def test_holder_coefficients_of_the_two_shapes():
    found = baselines.holder_coefficients(np.stack([3 * np.ones(1001), np.bartlett(1001)]))
    np.testing.assert_allclose(found, [[1, 0.75**0.5], [0.75**0.5, 1]], atol=1e-3)


@pytest.mark.parametrize(
    ("study", "options", "row"),
    [
        ("satellite", "--count 16 --only accuracy", "| Plain SPWVD | 100 | "),
        ("transient", "--count 3 --only method", "| None | Standard PCA, 2 | 100 | 100.0 ("),
    ],
)
def test_a_study_prints_its_table(monkeypatch, capsys, study, options, row):
    pytest.importorskip("xgboost")
    monkeypatch.setattr(sys, "argv", [study, "--device", "cpu", *options.split()])
    pytest.importorskip(f"benchmarks.studies.{study}").main()
    assert row in capsys.readouterr().out
