import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufp.captures import decode, open_capture, parse_type
from gpufp.captures.names import values_in_name
from gpufp.device import CPU
from gpufp.errors import FileError, GpufpWarning
from tests.captures.files import pairs, quantised, signal, write

EXTENSIONS = {
    "cu8": [".cu8", ".CU8", ".complex16u"],
    "ci8": [".cs8", ".sc8", ".complex16s"],
    "ci16_le": [".cs16", ".sc16", ".ci16", ".complex32s"],
    "cu16_le": [".complex32u"],
    "cf32_le": [".cf32", ".fc32", ".cfile", ".complex", "_fc.raw"],
    "cf64_le": [".cf64", ".fc64"],
}


@pytest.mark.parametrize(("name", "ending"), [(name, each) for name, all_ in EXTENSIONS.items() for each in all_])
def test_the_extension_gives_the_type(name, ending):
    capture = open_capture(write(f"a{ending}", quantised(signal(), name)))
    assert capture.dtype == name
    np.testing.assert_allclose(capture[:], signal(), atol=2**-7)


@pytest.mark.parametrize("name", ["a.bin", "a.iq", "a.dat", "a.raw", "a", "a_cf32.iq"])
def test_an_unknown_type_is_never_guessed(name):
    with pytest.raises(FileError, match="--dtype"):
        open_capture(write(name, signal()))
    assert open_capture(name, dtype=np.complex64)[:].tolist() == signal().tolist()


@pytest.mark.parametrize("gain", [0.02, 1])
def test_data_is_cu8_only_if_it_looks_so(gain):
    samples = gain * signal(5000)
    assert open_capture(write("a.data", quantised(samples, "cu8"))).dtype == "cu8"
    for name in ("cf32_le", "ci16_le", "ci8", "cf64_le"):
        with pytest.raises(FileError, match="--dtype"):
            open_capture(write("a.data", quantised(samples, name)))


@pytest.mark.parametrize(
    ("name", "rate", "center"),
    [
        ("g001_433.92M_250k.cu8", 250e3, 433.92e6),
        ("g001_868M_1024K.cu8", 1024e3, 868e6),
        ("a_2.4ghz_2.048msps.cs8", 2.048e6, 2.4e9),
        ("a_433920KHZ_250000sps.cu8", 250e3, 433.92e6),
        ("gqrx_20240101_120000_145000000_1800000_fc.raw", 1.8e6, 145e6),
        ("baseband_100000000Hz_12-00-00_01-01-2024.wav", None, 1e8),
        ("SDRuno_20220910_095058Z_1125kHz.wav", None, 1125e3),
        ("HackRF-20240101_120000-433_92MHz-2MSps-1MHz.complex16s", 2e6, 433.92e6),
        ("RTL-SDR-20240101_120000-868MHz-2_4MSps-2_4MHz.complex16s", 2.4e6, 868e6),
        ("2024-01-01_12-00-00_6000000SPS_1701300000Hz.cs16", 6e6, 1701.3e6),
        ("20200813T065220Z_77500_HB9ODP_iq.wav", None, 77500),
        ("fsk.sr21M.fc32", 21e6, None),
        ("a_915MHz_bw125kHz.cf32", None, 915e6),
        ("a_915MHz_125kHz.cf32", None, None),
        ("a_10ms_5G_esp32k.cf32", None, None),
        ("board2_distance_3m.cf32", None, None),
        ("a_0k.cu8", None, None),
        ("a-f4.339200e+08-s5.000000e+05-t20240101120000.cfile", 5e5, 433.92e6),
        ("sigdigger_20240101_120000Z_500000_433920000_float32_iq.raw", 5e5, 433.92e6),
        ("sigdigger_250000_868300000_float32_iq.raw", 250e3, 868.3e6),
        ("keyfob_433_92MHz_2MSps.cs8", 2e6, 433.92e6),
        ("keyfob433_92MHz.cs8", None, 433.92e6),
        ("cb_27_145MHz.cs8", None, None),
        ("wifi2_4GHz.cs8", None, None),
        ("sr2_4Msps.cs8", None, None),
        ("radio1_2Msps.cs8", 2e6, None),
        ("rec_001_433MHz.cs8", None, 433e6),
        ("keyfob_868_300MHz.cs8", None, 868.3e6),
        ("remote_2_4Msps.cu8", None, None),
        ("remote_2_048Msps_433MHz.cu8", None, 433e6),
        ("wifi_2-4GHz.cs16", None, None),
        ("dev3_433MHz_2Msps.cs16", 2e6, 433e6),
        ("2024-01-01_12-00-00_433MHz_2Msps.cs16", 2e6, 433e6),
        ("dev3_2.4G_20M.cs16", None, None),
        ("dev1_5m_2Msps.cs16", 2e6, None),
        ("wifi_20M.cs16", None, None),
        ("dev1_5m_10k.cf32", None, None),
        ("lora_915MHz_125k.cf32", None, 915e6),
        ("a_1,024Msps.cu8", None, None),
        ("a_433,92MHz.cu8", None, 433.92e6),
        ("sample_2.4M.cu8", None, None),
        ("x310_200M.cs16", None, None),
        ("remote_433.92M.cs16", None, 433.92e6),
        ("fm_100M_2Msps.cs16", 2e6, 100e6),
        ("lora_sf7_868MHz_125kHz.cf32", None, 868e6),
        ("wifi_20MHz.cs16", None, None),
        ("a_samplerate_2MHz_offset_100kHz.cs16", 2e6, None),
        ("a_5MHz_bw_915MHz.cs16", None, None),
        ("a_915MHz_5MHz_bw.cs16", None, 915e6),
        ("gfile_250k.cu8", 250e3, None),
        ("g001_40M_250k.cu8", 250e3, 40e6),
    ],
)
def test_rate_and_frequency_in_names(name, rate, center):
    assert values_in_name(name)[:2] == (rate, center)


@given(st.text("0123456789_-.,kKMGHzSps", max_size=40))
def test_any_name_gives_usable_values_or_none(name):
    assert all(value is None or 0 <= value < np.inf for value in values_in_name(name))


def test_samples_past_two_to_the_31():
    places = [2**31 - 4, 2**32 + 3, 2**33 - 8]
    with write("a.cs8", b"").open("r+b") as file:
        for number, place in enumerate(places, 1):
            file.seek(2 * place)
            file.write(bytes([number, 0] * 8))
    capture = open_capture("a.cs8")
    assert len(capture) == 2**33
    for number, place in enumerate(places, 1):
        assert capture[place - 1 : place + 8].tolist() == [0] + [number / 128] * 8


def test_part_of_a_sample_at_the_end():
    with pytest.warns(GpufpWarning, match="a.cf32: ends in part of a sample"):
        assert open_capture(write("a.cf32", signal().tobytes()[:-3]))[:].tolist() == signal()[:-1].tolist()


@pytest.mark.parametrize("name", ["a.cf32", "a.cu8", "a.data"])
def test_an_empty_file_has_no_samples(name):
    capture = open_capture(write(name, b""))
    assert len(capture) == 0 and capture[:].shape == (0,)


def test_a_file_shorter_than_a_segment():
    assert open_capture(write("a.cf32", signal(3)))[:1024].tolist() == signal(3).tolist()


def test_no_rate_anywhere_stays_unknown():
    capture = open_capture(write("a.cu8", quantised(signal(), "cu8")))
    assert capture.sample_rate is None and capture.center_frequency is None and "sample_rate" not in capture.origins


def noise(scale):
    return np.random.default_rng(0).normal(scale=scale, size=4000)


@pytest.mark.parametrize(
    "stored",
    [
        noise(1),
        signal().astype(np.complex128),
        noise(500).round(),
        noise(1).astype(">f4"),
        *(noise(scale).astype(dtype) for scale, dtype in ((20, "i1"), (3, "i1"), (5, "i2"), (3000, "i2"), (1e3, "i4"))),
        (noise(2) + 128).astype("u1"),
        (noise(30) + 128).astype("u1"),
        (noise(100) + 32768).astype("u2"),
        quantised(signal(), "ci16_le"),
        np.concatenate([np.zeros(50_000), np.tile(noise(1), 5)]),
    ],
    ids=lambda stored: str(stored.dtype),
)
def test_other_types_read_as_cf32(stored):
    with pytest.raises(FileError, match=r"a\.cf32: .*type is probably wrong"):
        open_capture(write("a.cf32", stored))


@pytest.mark.parametrize(
    "samples",
    [
        *(signal() * gain for gain in (1e20, 1e-25, 1e35, 1e-35)),
        np.zeros(600),
        np.full(600, 2j),
        np.full(600, np.nan),
        np.where(np.arange(600) % 3, signal(), np.inf),
        np.exp(0.5j * np.pi * np.arange(600)),
        np.exp(-(np.linspace(-12, 12, 600) ** 2)),
        np.concatenate([signal() * 1e-25, signal() * 1e20]),
    ],
)
def test_any_gain_silence_and_nan_are_sound_cf32(samples):
    np.testing.assert_array_equal(open_capture(write("a.cf32", samples.astype("c8")))[:], samples.astype("c8"))


@pytest.mark.parametrize(
    "name", ["a.cu8", "a.cf32", "a.bin", "a.wav", "a.npy", "a.mat", "a.sigmf", "a.sigmf-meta", "a.csv"]
)
@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("\n\n<!DOCTYPE html>\n<html><title>Caf\u00e9 \u00b7 GitHub</title></html>\n", "web page"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS"),
    ],
)
def test_text_under_a_captures_name(name, text, kind):
    with pytest.raises(FileError, match=f"is text.*{kind}"):
        open_capture(write(name, text))


def test_a_compressed_file_is_not_read_as_samples():
    with pytest.raises(FileError, match="Unpack"):
        open_capture(write("a.cu8.gz", gzip.compress(signal().tobytes())), dtype="cu8")


def test_integers_at_full_scale_do_not_overflow_and_keep_dc():
    assert open_capture(write("a.cu8", bytes([0, 255, 128, 130])))[:].tolist() == [-1 + 127j / 128, 1j / 64]
    assert open_capture(write("a.cs16", np.array([-32768, 32767], "<i2")))[0] == -1 + 32767j / 32768


def test_clipping_in_one_row_leaves_the_others():
    rows = (pairs(signal(300)) * 128).astype(np.int8).reshape(3, -1)
    rows[1, :20] = 127
    assert decode(rows.view(np.uint8), parse_type("cs8"), CPU)[1].tolist() == pytest.approx([0, 0.1, 0])
