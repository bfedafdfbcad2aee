"""What recorders put in a file's name. Each value is the right one or None."""

import re
import time
from typing import NamedTuple

from gpufp.captures import clock

_PREFIXES = {"": 0, "k": 3, "m": 6, "g": 9}
_EXPONENTIAL = r"\d\.\d{1,9}e\+\d\d"
_RECORDERS = [
    re.compile(pattern)
    for pattern in (
        r"gqrx_\d{8}_\d{6}_(?P<center>\d{1,12})_(?P<rate>\d{1,12})_fc",
        r"sigdigger_(?:\d{8}_\d{6}z_)?(?P<rate>\d{1,12})_(?P<center>\d{1,12})_float32_iq",
        rf"-f(?P<center>{_EXPONENTIAL})-s(?P<rate>{_EXPONENTIAL})",  # osmocom_fft
        r"^\d{8}t\d{6}z_(?P<center>\d{1,12})_(?:.*_)?iq\.wav",  # KiwiSDR
    )
]
_RECORDER_HINT = re.compile(r"gqrx_|sigdigger_|e\+|iq\.wav")
# URH separates its fields with hyphens, and writes the decimal point as an underscore.
_URH = re.compile(r"-(\d+(?:_\d{1,9})?)([kmg]?)hz-(\d+(?:_\d{1,9})?)([kmg]?)sps")
_HINT = re.compile(r"\d(?:[km]|g?hz|g?sps)")
_TAGS = {
    **dict.fromkeys(("sr", "fs", "rate", "srate", "samprate", "samplerate"), "rate"),
    **dict.fromkeys(("f", "fc", "cf", "freq"), "frequency"),
    **dict.fromkeys(("bw", "bandwidth", "span", "offset", "cfo", "shift", "deviation", "tone"), "other"),
}
_FIELD = re.compile(
    rf"(?<![a-z\d])(?<!\d[.,])(?:({'|'.join(_TAGS)})[=_]?)?(\d{{1,15}}(?:[.,]\d{{1,15}})?)([kmg]?)(hz|sps)?"
    r"(?![a-z\d]|[_-]bw(?![_=]?\d))"
)
# A whole number and a mark just before a field could be the field's own start: 433_92MHz, 2_4Msps, 2-4GHz.
_WHOLE_PART = re.compile(r"(?<![\d.,])(?<!\d[-_:])(0|[1-9]\d{0,3})[-_]$")
_ISM_BANDS = ("315", "433", "434", "868", "869", "915")
_RTL_433 = re.compile(r"_([1-9]\d{1,3}\.\d{1,9})M_([2-9]\d\d|[1-9]\d{3})k\.cu8$")
# These are never sent below 100 MHz, so a lesser frequency in their names is a bandwidth.
_PROTOCOL = re.compile(r"(?<![a-z])(wi-?fi|wlan|lte|lora|ble|bluetooth|zigbee)(?![a-z])")

_DAY, _HOUR = r"(\d{4})-?(\d\d)-?(\d\d)", r"(\d\d)[-_:.]?(\d\d)[-_:.]?(\d\d)"
# Other names hold local time, with no zone: those of SDR++, URH and osmocom_fft among them.
_IN_UTC = [
    re.compile(pattern)
    for pattern in (
        rf"(?<!\d){_DAY}[t_ -]?{_HOUR}(?:[.,_](\d{{1,9}}))?(?:z|[_ -]?utc)(?![a-z+]|(?<=c)-\d{{1,2}}\b)",
        rf"gqrx_{_DAY}_{_HOUR}()_\d",
        rf"^{_DAY}_{_HOUR}(?:-(\d{{3}}))?_\d+sps_\d+hz",  # SatDump
        r"(\d{4})-(\d\d)-(\d\d)t(\d\d)_(\d\d)_(\d\d)_(\d{3})\.(?:wav|sdriq)$",  # SDRangel
    )
]
_UTC_HINT = re.compile(r"\dz|utc|gqrx_|sps_|\dt\d\d_")
_ANY_HINT = re.compile(r"\d(?:[kmzt]|g?hz|g?sps|e\+|_f|[_ -]?utc)")
_UNIX_TIME = re.compile(r"(1[2-9]|2\d)\d{8}(?<!000)(?=[-_])")


class Named(NamedTuple):
    sample_rate: float | None = None
    center_frequency: float | None = None
    time: int | None = None
    """Of the first sample, in nanoseconds since 1970."""


_NOTHING = Named()


def values_in_name(name: str, *, is_raw: bool = True) -> Named:
    """
    >>> values_in_name("g001_433.92M_250k.cu8")
    Named(sample_rate=250000.0, center_frequency=433920000.0, time=None)
    """
    lower = name.lower()
    if not _ANY_HINT.search(lower):
        return _NOTHING
    rate, center = _of_recorder(lower) or _in_fields(name, lower, is_raw)
    return Named(rate, center, _start_time(lower, center))


def _scaled(number: str, prefix: str) -> float:
    return float(f"{number.replace('_', '.').replace(',', '.')}e{_PREFIXES[prefix]}")


def _of_recorder(name: str) -> tuple[float | None, float | None] | None:
    for pattern in _RECORDERS if _RECORDER_HINT.search(name) else ():
        if match := pattern.search(name):
            return float(match.groupdict().get("rate", 0)) or None, float(match["center"])
    if "sps" in name and (match := _URH.search(name)):
        return _scaled(match[3], match[4]) or None, _scaled(match[1], match[2])
    return None


def _in_fields(name: str, lower: str, is_raw: bool) -> tuple[float | None, float | None]:
    if not (hint := _HINT.search(lower)):
        return None, None
    # Data sets hold these by the hundred thousand, so they skip the general rules.
    if (usual := _RTL_433.search(name)) and usual.start() < hint.start():
        return float(usual[2]) * 1e3, _scaled(usual[1], "m")
    found: dict[str, set[float | None]] = {"rate": set(), "frequency": set(), "k": set(), "m": set(), "g": set()}
    widest = 0.0
    for match in _FIELD.finditer(lower):
        tag, number, prefix, unit = match.groups("")
        if not (prefix or unit):
            continue
        if _TAGS.get(tag) == "other":
            widest = max(widest, _scaled(number, prefix))
            continue
        is_rate = unit == "sps" or _TAGS.get(tag) == "rate"
        kind = "rate" if is_rate else "frequency" if unit or tag else prefix
        found[kind].add(_value(lower[: match.start()], number, prefix, is_rate or kind == "k"))
    # A bare letter is rtl_433's way only beside its partner. Alone it may count bursts (10k) or metres (3m).
    rates, frequencies = found["rate"], found["frequency"]
    lowest = max(widest, 100e6 if _PROTOCOL.search(lower) else 0)
    frequencies = {value for value in frequencies if value is None or value >= lowest}
    # It may also be a rate, as in wifi_20M, unless no common radio samples that fast or another rate is stated.
    is_high = all(value and (value > 250e6 or (rates and value > 87e6)) for value in found["m"])
    is_megahertz = is_high and (is_raw or rates) and not found["g"] and re.search(r"\dM(?![A-Za-z])", name)
    if not frequencies and (is_megahertz or (found["k"] and _is_rtl_433(name, lower))):
        frequencies = found["m"]
    if not rates and (frequencies or (is_raw and lower.endswith((".cu8", ".data")))):
        rates = {rate if rate and rate >= 200e3 else None for rate in found["k"]}
    return _only(rates), _only(frequencies)


def _value(before: str, number: str, prefix: str, is_rate: bool) -> float | None:
    """That of a field, or None if it could be read in two ways."""
    if re.fullmatch(r"\d{1,3},\d{3}", number):
        return None
    whole = _WHOLE_PART.search(before) if prefix and number.isdecimal() and len(number) < 4 else None
    if whole is None or (is_rate and prefix == "k"):
        return _scaled(number, prefix)
    if whole[1] in _ISM_BANDS and prefix == "m":
        return _scaled(number if is_rate else f"{whole[1]}.{number}", prefix)
    # A number that ends a word counts something, as in dev3_433MHz and dev1_2Msps. But there is also wifi2_4GHz.
    word = re.split(r"[^a-z]", before[: whole.start()])[-1]
    is_counter = word not in ("", *_TAGS) and number[0] != "0"
    return _scaled(number, prefix) if is_counter and (is_rate or len(number) == 3) else None


def _is_rtl_433(name: str, lower: str) -> bool:
    return bool(re.search(r"\dM_\d+[kK]", name) or re.search(r"\d{3}(\.\d+)?m_\d+k", lower))


def _only(values: set[float | None]) -> float | None:
    return (values.pop() or None) if len(values) == 1 else None


def _start_time(name: str, center: float | None) -> int | None:
    for pattern in _IN_UTC if _UTC_HINT.search(name) else ():
        if match := pattern.search(name):
            *fields, fraction = match.groups("")
            return clock.from_fields(*fields, nanoseconds=int(fraction.ljust(9, "0")))
    # Where the name has no other frequency, ten digits may be that.
    if center and (match := _UNIX_TIME.match(name)) and int(match[0]) <= time.time() and int(match[0]) != center:
        return int(match[0]) * clock.SECOND
    return None
