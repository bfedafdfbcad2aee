import re

import numpy as np
import pytest

from gpufp.captures import open_capture, text_reading
from gpufp.errors import FileError, GpufpWarning
from tests.captures.files import pairs, signal, write

FIRST, SECOND = signal(100).real.round(4), signal(100).imag.round(4)


def rows(form, step=1e-9):
    values = enumerate(zip(FIRST, SECOND, strict=True))
    return "".join(form.format(n=n, t=(n - 50) * step, a=a, b=b) + "\n" for n, (a, b) in values)


def beside(header, text):
    lines = text.splitlines()
    return "".join(f"{header[n] if n < len(header) else ','},,{line},\n" for n, line in enumerate(lines))


PLAIN = "x-axis,1,2\nsecond,Volt,Volt\n" + rows("{t:+.5E},{a:+.4f},{b:+.4f}")
LAYOUTS = {
    "keysight": PLAIN,
    "rigol": "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-5e-08,1.000000e-09\n" + rows("{n},{a},{b},"),
    "tek beside": beside(
        ["Record Length,100", "Sample Interval,1e-9", ",", "Source,CH1"], rows("  {t:.12f},  {a},{b}")
    ),
    "tek on top": "Model,MSO54\nRecord Length,100\nHorizontal Units,s\n\nTIME,CH1,CH2\n" + rows("{t:.4e},{a},{b}"),
    "picoscope": "Time\tChannel A\tChannel B\n(\u00b5s)\t(V)\t(V)\n\n" + rows("{t:.8f}\t{a}\t{b}", 1.0000000e-3),
    "nanoseconds": "Time [ns],CH1,CH2\n" + rows("{t:.0f},{a},{b}", 1),
    "pandas, with its index": ",time,CH1,CH2\n" + rows("{n},{t},{a},{b}"),
    "time last, and notes": "CH1,CH2,Note,Time\n" + rows("{a},{b},fine,{t}"),
    "tek side by side": beside(["Sample Interval,1e-9"], rows("{t:.12f},{a},,,,,{t:.12f},{b}")),
    "rate in the header": "Sample Rate: 1 GSa/s\nCH1,CH2\n" + rows("{a},{b}"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": PLAIN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": "Time,A,B\n" + rows('"{t:.3e}","{a}","{b}"').replace(".", ","),
    "a spreadsheet's": "\ufeffBench run,,\n,,\n" + PLAIN.replace("\n", "\r\n") + ",,\r\n,,\r\n",
    "blank lines": PLAIN.replace("\n", "\n\n"),
    "no last line end": PLAIN.strip(),
    "utf-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "latin-1": ("Zeit (\u00b5s);A;B\n" + rows("{t:.3f};{a};{b}", 1e-3)).encode("latin-1"),
}


@pytest.mark.parametrize("block", [300, 1 << 18])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, block, monkeypatch):
    monkeypatch.setattr(text_reading, "_BLOCK_CHARACTERS", block)
    path = write("a.csv", LAYOUTS[layout])
    for channel, expected in ((None, FIRST), (1, SECOND)):
        capture = open_capture(path, channel=channel)
        assert (capture.sample_rate, capture.channels, len(capture.pieces)) == (1e9, 2, 1)
        np.testing.assert_allclose(capture[:], expected, atol=1e-6)


@pytest.mark.parametrize(
    "text", [rows("{a},{b}"), "t,real,imag\n" + rows("{t},{a},{b}"), "I (V);Q (V)\n" + rows("{a};{b}")]
)
def test_i_and_q_columns(text):
    np.testing.assert_allclose(open_capture(write("a.txt", text))[:], FIRST + 1j * SECOND, atol=1e-6)


@pytest.mark.parametrize("name", ["a.txt", "a.dat"])
@pytest.mark.parametrize("mark", ".,")
def test_one_column(mark, name):
    capture = open_capture(write(name, rows("{a:.4f}").replace(".", mark)))
    assert capture.sample_rate is None
    np.testing.assert_allclose(capture[:], FIRST, atol=1e-6)


def test_a_title_that_starts_with_a_number():
    assert len(open_capture(write("a.txt", "2024 run\n" + rows("{a}")))) == 100


@pytest.mark.parametrize(("rate", "form"), [(3e6, ".8f"), (2.5e9, ".9f"), (1 / 3e-7, ".3e"), (44100, ".6f")])
def test_rounding_jitter(rate, form):
    capture = open_capture(write("a.csv", "Time,V\n" + "".join(f"{n / rate:{form}},1\n" for n in range(5000))))
    assert capture.sample_rate == pytest.approx(rate, rel=1e-9) and len(capture.pieces) == 1


def test_time_with_no_unit_is_not_guessed():
    path = write("a.txt", rows("{t:.8f}\t{a}", 1e-3))
    with pytest.warns(GpufpWarning, match=r"1000 .* seconds, 1e\+09 if microseconds"):
        assert open_capture(path).sample_rate is None
    assert open_capture(path, sample_rate=1e9).channels == 1


def test_uneven_time_has_no_rate():
    with pytest.warns(GpufpWarning, match="evenly"):
        assert open_capture(write("a.csv", "Time,V\n" + "".join(f"{n * n},1\n" for n in range(99)))).sample_rate is None


def test_missing_rows_and_a_restart_make_pieces():
    lines = rows("{t:.3e},{a}").splitlines(keepends=True)
    capture = open_capture(write("a.csv", "".join(["Time,V\n", *lines[:30], *lines[31:], *lines])))
    assert capture.pieces.starts.tolist() == [0, 30, 99] and capture.sample_rate == 1e9


def test_a_slow_signal_is_not_taken_for_time():
    tone = np.exp(1j * (np.arange(2000) / 200 - 2))
    capture = open_capture(write("a.csv", "".join(f"{each.real},{each.imag}\n" for each in tone)))
    np.testing.assert_allclose(capture[:], tone, atol=1e-6)


def test_fewer_rows_than_the_record_length():
    with pytest.warns(GpufpWarning, match="record length of 2500"):
        assert len(open_capture(write("a.csv", "Record Length,2500\n" + PLAIN))) == 100


def test_an_empty_cell_is_nan():
    lines = PLAIN.splitlines()
    lines[12] = lines[12].rpartition(",")[0] + ","
    assert np.flatnonzero(np.isnan(open_capture(write("a.csv", "\n".join(lines)), channel=1)[:])).tolist() == [10]


@pytest.mark.parametrize("cut", range(2, 26))
def test_a_last_row_that_is_cut(cut):
    with pytest.warns(GpufpWarning, match="line 102"):
        np.testing.assert_allclose(open_capture(write("a.csv", PLAIN[:-cut]), channel=1)[:], SECOND[:-1], atol=1e-6)


@pytest.mark.parametrize("line", ["1e-9,oops,3", "1e-9,0.5", "1e-9,0.5,0.51e-9,0.5,0.5"])
def test_a_bad_line_is_named(line):
    lines = PLAIN.splitlines()
    lines[12] = line
    with pytest.raises(FileError, match=r"a\.csv: line 13"):
        open_capture(write("a.csv", "\n".join(lines)))


@pytest.mark.parametrize("text", ["Some notes about 3 radios\n", "file,label\na.cu8,1\nb.cu8,2\n"], ids=len)
def test_text_that_is_not_samples(text):
    with pytest.raises(FileError, match="no columns of samples"):
        open_capture(write("a.csv", text))


IQ = FIRST + 1j * SECOND


@pytest.mark.parametrize(
    "text",
    [
        *(f"{titles}\n" + rows("{a},{b}") for titles in ("I Data,Q Data", "CH1_I,CH1_Q", "# Re,Im", "xr,xi")),
        "Amplitude (I),Amplitude (Q)\n" + rows("{a},{b}"),
        "In-phase [V],Quadrature [V]\n" + rows("{a},{b}"),
        "Real Part   Imaginary Part\n" + rows("{a}   {b}"),
        rows("{a},{b}").replace("0.", "\uff10\uff0e", 1),
        "Imaginary Part,Real Part\n" + rows("{b},{a}"),
        "n,I,Q,Magnitude,Remark\n" + rows("{n},{a},{b},1.5,fine"),
        "CH1,CH1,CH2,CH2\nI,Q,I,Q\n" + rows("{a},{b},{b},{a}"),
        "InputZoom\tTRUE\nXStart\t0\nYUnit\tV\nXUnit\tSec\n" + rows("{a}\t{b}"),
        "Time,12:00:01\nGain,0.5\n" + rows("{a},{b}"),
        *(f"{title}\n" + rows("{a},{b}") for title in ("sep=,", "Bench run,\n,")),
        "# Recorded on the roof\n" + rows("{a} {b}"),
        rows("{a}{b:+}i"),
        rows(" ({a}{b:+}j)"),
        "I Q\n" + "".join(f"{a * 1e3:.1f} mV {b} V\n" for a, b in zip(FIRST, SECOND, strict=True)),
    ],
    ids=lambda text: text[:24],
)
def test_q_is_never_dropped(text):
    np.testing.assert_allclose(open_capture(write("a.csv", text))[:], IQ, atol=1e-6)


def lines(matrix, form="{}"):
    return "".join(form.format(",".join(map(str, row)), n=n, odd=n % 2) + "\n" for n, row in enumerate(matrix))


BURSTS = IQ.reshape(5, 20)


@pytest.mark.parametrize(
    ("layout", "text"),
    [
        ("samples,channels*iq", rows("{a},{b},{b},{a}")),
        ("samples,iq", "0,1\n" + rows("{a},{b}")),
        ("samples,iq", "left,right\n" + rows("{a},{b}")),
        ("samples,iq", rows("{n},{a},{b}")),
        ("samples,iq", rows("{t:.3e} {a} {b}")),
        ("samples,iq", ",0,1\n" + rows("{n},{a},{b}")),
        ("iq,samples", lines([FIRST, SECOND])),
        ("bursts,samples*iq", lines(pairs(BURSTS).reshape(5, -1))),
        ("bursts,iq*samples", lines([range(40)], ",{}") + lines(np.hstack([BURSTS.real, BURSTS.imag]), "{n},{}")),
        ("bursts,samples", lines(BURSTS)),
        ("samples,bursts", lines(BURSTS.T)),
    ],
    ids=lambda text: text[:20],
)
def test_a_layout_that_the_file_cannot_say_is_asked_for(layout, text):
    with pytest.raises(FileError, match=re.escape(f"--layout '{layout}'")):
        open_capture(write("a.csv", text))
    np.testing.assert_allclose(open_capture("a.csv", layout=layout)[:], IQ, atol=1e-6)


def test_rows_that_are_titled_i_and_q():
    text = lines([["I", *FIRST], ["Q", *SECOND]])
    np.testing.assert_allclose(open_capture(write("a.csv", text))[:], IQ, atol=1e-6)
    with pytest.raises(FileError, match="I and Q in rows"):
        open_capture(write("a.csv", lines([["t", *np.arange(100) / 1e3]]) + text))


def test_a_value_for_each_burst_is_no_sample():
    text = lines([[*range(20), "snr", "label"]]) + lines(BURSTS.real, "{},1.5,radio-{odd}")
    np.testing.assert_allclose(open_capture(write("a.csv", text))[:], FIRST, atol=1e-6)


def test_titles_and_labels_show_that_rows_are_bursts():
    titles = ",".join(f"{part}{n}" for part in "IQ" for n in range(20))
    capture = open_capture(
        write("a.csv", f"{titles},label\n" + lines(np.hstack([BURSTS.real, BURSTS.imag]), "{},{odd}"))
    )
    np.testing.assert_allclose(capture[:], IQ, atol=1e-6)
    assert [span[:3] for span in capture.annotations] == [(20 * n, 20, str(n % 2)) for n in range(5)]
    capture = open_capture(write("a.csv", lines(BURSTS.real, "radio-{odd},{}")))
    assert (capture.pieces.row_length, capture.annotations[3].label) == (20, "radio-1")


@pytest.mark.parametrize("row", [0, 40])
@pytest.mark.parametrize("titles", ["", "I,Q\n"])
@pytest.mark.parametrize("line", ["0.5,", ",0.5", "#DIV/0!,0.5", "0.5,n/a", "#N/A,#N/A"])
def test_a_missing_value_keeps_its_row(line, titles, row):
    text = rows("{a},{b}").splitlines()
    text[row] = line
    samples = open_capture(write("a.csv", titles + "\n".join(text) + "\n"))[:]
    assert len(samples) == 100 and np.flatnonzero(np.isnan(samples)).tolist() == [row]


@pytest.mark.parametrize("titles", ["", "I,Q\n"])
@pytest.mark.parametrize("line", ["0.5,oops", "about 0.5,0.5", "0.5,(0.5)", "0.5,0.5.5"])
def test_a_bad_first_row_is_named(line, titles):
    with pytest.raises(FileError, match=f"line {1 + bool(titles)} "):
        open_capture(write("a.csv", f"{titles}{line}\n" + rows("{a},{b}")))


@pytest.mark.parametrize("title", ["", "Voltage\n"])
@pytest.mark.parametrize("cell", ["O.123", "12a4", "1.2e-0x", "-1.#IND", ">1.0", "?", "ERR", "Overload"])
def test_a_bad_first_cell_of_one_column_is_no_title(cell, title):
    with pytest.raises(FileError, match=f"line {1 + bool(title)} "):
        open_capture(write("a.txt", f"{title}{cell}\n" + rows("{a}")))


@pytest.mark.parametrize("title", ["CH1", "x[0]", "01.02.2024", "433.92MHz", "Gain=0.5", "CH1\n---", "CH1\n-", "Error"])
def test_titles_of_one_column(title):
    capture = open_capture(write("a.txt", f"{title}\n" + rows("{a}")))
    assert len(capture) == 100 and capture.origins["samples"] == f"line {len(title.split()) + 1} on"


def test_the_quotes_that_pandas_writes_for_a_lone_nan():
    assert np.isnan(open_capture(write("a.csv", 'CH1\n""\n' + rows("{a}")))[:]).tolist() == [True] + [False] * 100


def test_untitled_channels_that_are_alike_only_before_the_trigger():
    noise = signal(3000)
    text = "".join(f"{n - 1500}e-9 {each.real + 3 * (n > 1500)} {each.imag}\n" for n, each in enumerate(noise))
    capture = open_capture(write("a.txt", text))
    assert (capture.channels, capture.is_complex, capture.sample_rate) == (2, False, 1e9)


def test_a_missing_time_shifts_nothing():
    text = PLAIN.splitlines()
    for row in (2, 30):
        text[row] = "," + text[row].partition(",")[2]
    capture = open_capture(write("a.csv", "\n".join(text)))
    assert (len(capture), len(capture.pieces), capture.sample_rate) == (100, 1, 1e9)


def test_units_in_the_cells():
    text = "".join(
        f"{n * 250 if n < 4 else n / 4} {'nu'[n >= 4]}s,{a * 1e3:.1f}mV,{n % 7}\n" for n, a in enumerate(FIRST)
    )
    capture = open_capture(write("a.csv", "When,CH1,CH2\n" + text))
    np.testing.assert_allclose(capture[:], FIRST, atol=1e-6)
    assert (capture.sample_rate, capture.channels) == (4e6, 2)


def test_a_channel_that_ends_early_keeps_its_place():
    text = "".join(f"{n}e-9,{0.5 if n < 20 else ''},0.25\n" for n in range(200))
    assert open_capture(write("a.csv", "Time,CH1,CH2\n" + text))[:].tolist() == [0.5] * 20


@pytest.mark.parametrize("mark", ",.")
def test_separated_thousands_are_not_fractions(mark):
    text = "".join(f"{round(each.real * 5000):,};{round(each.imag * 5000):,}\n" for each in IQ)
    with pytest.raises(FileError, match="thousands"):
        open_capture(write("a.csv", text.replace(",", mark)))


@pytest.mark.parametrize(
    ("header", "rate", "center"),
    [
        ("XDelta,0.000001\nInputCenter,2440000000", 1e6, 2.44e9),
        ("# fs=2.4 Msps, fc=433.92 MHz", 2.4e6, 433.92e6),
        ("sample_rate_hz,250000", 250e3, None),
        ("Sample Rate (MHz),2", 2e6, None),
        ("Sample rate,2,MS/s", 2e6, None),
        ("SAMPLE RATE: 2 MHZ", 2e6, None),
        ("Sample Interval: 4 \u00b5s", 250e3, None),
        ("Sample Rate,1,000,000", None, None),
        ("Sample Rate: 2 million", None, None),
        ("Max sample rate: 5 GS/s", None, None),
    ],
)
def test_a_header_gives_the_right_value_or_none(header, rate, center):
    capture = open_capture(write("a.csv", f"{header}\nI,Q\n" + rows("{a},{b}")))
    assert (capture.sample_rate, capture.center_frequency) == (rate, center)


def test_files_pasted_end_to_end_are_pieces():
    assert open_capture(write("a.csv", ("I,Q\n" + rows("{a},{b}")) * 2)).pieces.starts.tolist() == [0, 100]


def test_an_empty_column_of_q():
    with pytest.raises(FileError, match="no numbers under 'Q'"):
        open_capture(write("a.csv", "I,Q\n" + rows("{a},")))
