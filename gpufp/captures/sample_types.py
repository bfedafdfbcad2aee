"""How samples are laid out in bytes, and the names that recorders give each layout."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from gpufp.errors import UsageError

COMPONENTS = ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8")
"""The NumPy types that the kernel decodes, in either byte order."""

_ALIASES = {
    **dict.fromkeys(("fc32", "32fc", "cfile", "complex", "complex64", "gr_complex"), "cf32"),
    **dict.fromkeys(("fc64", "64fc", "complex128"), "cf64"),
    **dict.fromkeys(("sc8", "c8", "complex16s"), "ci8"),
    **dict.fromkeys(("uc8", "complex16u"), "cu8"),
    **dict.fromkeys(("sc16", "c16", "16sc", "complex32s"), "ci16"),
    "complex32u": "cu16",
    "sc32": "ci32",
}
_NAME = re.compile(r"([cr])([fisu])(8|16|32|64)(?:_?([lb])e)?")
# Tools use these both for real samples and for interleaved I and Q.
_BARE_NAME = re.compile(r"(f|i|s|u|float|int|uint)(8|16|32|64)(_?[lb]e)?")


@dataclass(frozen=True)
class SampleType:
    """One sample: a value of the NumPy type `component`, or two of them for I and Q.

    >>> SampleType("<i2", is_complex=True).name
    'ci16_le'
    """

    component: str
    is_complex: bool
    q_first: bool = False
    spare_bits: int = 0
    """Low bits that are always zero, as when 24-bit samples are widened to 32."""

    @cached_property
    def stored(self) -> np.dtype:
        return np.dtype(self.component)

    @property
    def parts(self) -> int:
        return 2 if self.is_complex else 1

    @cached_property
    def sample_bytes(self) -> int:
        return self.stored.itemsize * self.parts

    @property
    def decoded(self) -> type:
        return np.complex64 if self.is_complex else np.float32

    @property
    def is_big_endian(self) -> bool:
        return self.stored.str[0] == ">"

    @cached_property
    def needs_decoding(self) -> bool:
        return self.stored != np.float32 or self.q_first

    @cached_property
    def name(self) -> str:
        """The name in SigMF."""
        order = {"<": "_le", ">": "_be", "|": ""}[self.stored.str[0]]
        return f"{'c' if self.is_complex else 'r'}{self.stored.kind}{8 * self.stored.itemsize}{order}"


def stored_as(component: np.dtype, is_complex: bool) -> SampleType:
    return SampleType(component.str, is_complex)


@lru_cache(maxsize=256)
def named_type(name: str) -> SampleType | None:
    """The type that a SigMF name, an alias or a file extension stands for. No byte order means little-endian."""
    name = name.strip().lower()
    match = _NAME.fullmatch(_ALIASES.get(name, name))
    if not match:
        return None
    form, kind, bits, order = match.groups()
    component = f"{'i' if kind == 's' else kind}{int(bits) // 8}"
    if component not in COMPONENTS:
        return None
    return SampleType(np.dtype((">" if order == "b" else "<") + component).str, form == "c")


def parse_type(name: str) -> SampleType:
    """The type that the user asked for."""
    if sample_type := named_type(name):
        return sample_type
    if bare := _BARE_NAME.fullmatch(name.strip().lower()):
        short = bare[1][0] + bare[2] + (bare[3] or "")
        if named_type(f"c{short}"):
            raise UsageError(f"dtype is {name!r}; give c{short} for interleaved I and Q, or r{short} for real samples")
    raise UsageError(f"dtype is {name!r}; give cu8, cs8, cs16, cf32 or another SigMF type, such as rf32_le or ci16_be")
