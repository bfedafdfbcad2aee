"""What the user says about a file. It beats the file's metadata, which beats its name."""

import math
from dataclasses import dataclass
from numbers import Real

from gpufp.captures.layouts import parse_layout
from gpufp.captures.sample_types import parse_type
from gpufp.errors import FileError, UsageError, check_whole

MOST_CHANNELS = 65_536


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of `open_capture`, checked once.

    >>> ReadOptions(dtype="cu8", sample_rate=2e6).sample_rate
    2000000.0
    """

    dtype: str | None = None
    sample_rate: float | None = None
    center_frequency: float | None = None
    channel: int | None = None
    variable: str | None = None
    swap_iq: bool = False
    layout: str | None = None

    def __post_init__(self) -> None:
        if self.dtype is not None:
            # A NumPy type, such as np.complex64, stands for its name.
            object.__setattr__(self, "dtype", getattr(self.dtype, "__name__", str(self.dtype)))
            parse_type(str(self.dtype))
        if self.sample_rate is not None and not (_is_finite(self.sample_rate) and self.sample_rate > 0):
            raise UsageError(f"sample_rate is {self.sample_rate!r}; give a positive number of samples a second")
        if self.center_frequency is not None and not _is_finite(self.center_frequency):
            raise UsageError(f"center_frequency is {self.center_frequency!r}; give a number of hertz")
        if self.channel is not None:
            check_whole("channel", self.channel, 0, MOST_CHANNELS - 1)
        if self.layout is not None:
            object.__setattr__(self, "layout", str(parse_layout(self.layout)))
        if not isinstance(self.variable, str | None):
            raise UsageError(f"variable is {self.variable!r}; give its name")

    def channel_of(self, path: object, channels: int) -> int:
        """The channel to read from a file that has this many: the first, unless the user chose."""
        if self.channel is not None and self.channel >= channels:
            have = "one channel, numbered 0" if channels == 1 else f"{channels} channels, numbered 0 to {channels - 1}"
            raise FileError(str(path), f"has {have}, so --channel {self.channel} is not there")
        return int(self.channel or 0)


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
