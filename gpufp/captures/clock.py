"""Times as recorders write them, turned into nanoseconds since 1970 in UTC. One that cannot be right is None."""

import re
from datetime import UTC, datetime, timedelta

SECOND = 10**9
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A clock that was never set counts from 1970 or 1980.
_EARLIEST, _LATEST = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) * SECOND for year in (1985, 2200))
_FRACTION = re.compile(r"[.,](\d+)")


def plausible(nanoseconds: float) -> int | None:
    return int(nanoseconds) if _EARLIEST <= nanoseconds < _LATEST else None


def from_fields(*fields: int | str, nanoseconds: int = 0) -> int | None:
    """From the year, month, day, hour, minute and second.

    >>> from_fields(2001, 9, 9, 1, 46, 40)
    1000000000000000000
    """
    try:
        year, month, day, hour, minute, second = map(int, fields)
        return plausible(_whole_seconds(datetime(year, month, day, hour, minute, second)) * SECOND + nanoseconds)
    except ValueError:
        return None


def from_iso(text: str) -> tuple[int | None, int]:
    """An ISO 8601 time, in UTC unless it names a zone, and the worth of its last digit. Raises ValueError."""
    digits = match[1][:9] if (match := _FRACTION.search(text)) else ""
    moment = datetime.fromisoformat(text.upper().removesuffix("UTC").strip())
    time = plausible(_whole_seconds(moment) * SECOND + int(digits.ljust(9, "0")))
    return time if len(text) > len("2024-01-01Z") else None, 10 ** (9 - len(digits))


def later(time: int | None, samples: int, sample_rate: float | None) -> int | None:
    """The time of the sample that comes this many after the one at `time`."""
    if time is None or not samples:
        return time
    if not sample_rate or abs(samples / sample_rate) > _LATEST / SECOND:
        return None
    return plausible(time + round(samples / sample_rate * SECOND))


def _whole_seconds(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(seconds=1)
