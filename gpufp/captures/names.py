"""The sample rate and centre frequency that recorders put in a file's name."""

import re
from decimal import Decimal

_PREFIXES = {"": 0, "k": 3, "m": 6, "g": 9}
_GQRX = re.compile(r"gqrx_\d{8}_\d{6}_(\d{1,12})_(\d{1,12})_fc", re.IGNORECASE)
_KIWISDR = re.compile(r"\d{8}T\d{6}Z_(\d{1,12})_")
# URH separates its fields with hyphens, and writes the decimal point as an underscore.
_URH = re.compile(r"-(\d+(?:_\d+)?)([kmg]?)hz-(\d+(?:_\d+)?)([kmg]?)sps", re.IGNORECASE)
_HINT = re.compile(r"\d(?:[kKmM]|[gG]?[hH][zZ]|[gG]?[sS][pP][sS])")
_FIELD = re.compile(
    r"(?<![a-z\d])(?<!\d[.,])(sr|fs|rate|fc|cf|freq|f|bw)?[=_]?(\d+(?:[.,]\d+)?)([kmg]?)(hz|sps)?(?![a-z\d])",
    re.IGNORECASE,
)


def _scaled(number: str, prefix: str) -> float:
    return float(Decimal(number.replace("_", ".").replace(",", ".")).scaleb(_PREFIXES[prefix.lower()]))


def values_in_name(name: str, *, is_raw: bool = True) -> tuple[float | None, float | None]:
    """The sample rate and the centre frequency, each None unless the name settles it.

    >>> values_in_name("g001_433.92M_250k.cu8")
    (250000.0, 433920000.0)
    """
    if match := _GQRX.match(name):
        return float(match[2]) or None, float(match[1])
    if match := _KIWISDR.match(name):
        return None, float(match[1])
    if not _HINT.search(name):
        return None, None
    if match := _URH.search(name):
        return _scaled(match[3], match[4]) or None, _scaled(match[1], match[2])

    found: dict[str, set[float]] = {"rate": set(), "frequency": set(), "bare k": set(), "bare m": set()}
    for tag, number, prefix, unit in _FIELD.findall(name.lower()):
        if tag == "bw" or not (prefix or unit):
            continue
        if unit == "sps" or tag in ("sr", "fs", "rate"):
            found["rate"].add(_scaled(number, prefix))
        elif unit or tag:
            found["frequency"].add(_scaled(number, prefix))
        elif prefix != "g":
            found[f"bare {prefix}"].add(_scaled(number, prefix))
    rates, frequencies = found["rate"] or found["bare k"], found["frequency"] or found["bare m"]
    # Alone, a bare letter may well be something else: the 10k bursts of an array, or a distance of 3m.
    if not (rates and frequencies) and not (is_raw and (rates or re.search(r"\dM", name))):
        rates, frequencies = found["rate"], found["frequency"]
    return _only(rates), _only(frequencies)


def _only(values: set[float]) -> float | None:
    return (values.pop() or None) if len(values) == 1 else None
