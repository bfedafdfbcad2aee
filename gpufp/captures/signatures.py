"""The one table of formats that are known by their first bytes. A signature beats the extension and `--dtype`."""

import re
import zlib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from gpufp.captures.capture import Capture
from gpufp.captures.options import ReadOptions
from gpufp.captures.probing import Head
from gpufp.errors import FileError

_UNPACK = "Unpack it first"
_CONVERT = "Convert it to WAV or SigMF"
_EXPORT = "Export it as CSV or a MATLAB file"
_NO_CAPTURE = "Name a capture"


class Format(NamedTuple):
    kind: str
    signature: bytes
    """A regular expression with no groups, for the start of the file."""
    reader: str = ""
    """A function in this package, which is imported only when a file needs it."""
    extensions: tuple[str, ...] = ()
    remedy: str = ""
    """For a format that has no reader."""
    confirm: Callable[[bytes], bool] | None = None
    """For a signature that samples could spell."""

    def open(self, path: Path, head: Head, options: ReadOptions) -> Capture:
        if not self.reader:
            raise FileError(path, f"is {self.with_article}, which is not read as samples. {self.remedy}")
        module, function = self.reader.split(".")
        return getattr(import_module(f"gpufp.captures.{module}"), function)(path, head, options)

    @property
    def with_article(self) -> str:
        return f"{'an' if self.kind.startswith(('a', 'o', 'H', 'R&S', 'SD')) else 'a'} {self.kind}"


def _has_checksum(data: bytes) -> bool:
    return zlib.crc32(data[:28]).to_bytes(4, "little") == data[28:32]


FORMATS = (
    Format("WAV file", rb"(?:RIF[FX]|RF64|BW64)....WAVE", "wav.open_wav", ("wav", "rf64")),
    Format("MIDAS BLUE file", rb"BLUE(?:EEEI|IEEE)", "blue.open_blue", ("blue", "prm", "tmp")),
    Format("NumPy file", rb"\x93NUMPY", "numpy_files.open_npy", ("npy",)),
    Format("NumPy archive", rb"PK(?:\x03\x04|\x05\x06\0{6})", "numpy_files.open_npz", ("npz",)),
    Format("MATLAB file of version 5 or later", rb"MATLAB.{118}(?:\0\x01IM|\x01\0MI)", "matlab.open_level_5", ("mat",)),
    # The signature may follow a user block, as it does in MATLAB's files.
    Format("HDF5 file", rb"(?:|.{512}|.{1024}|.{2048})\x89HDF\r\n\x1a\n", "hdf5.open_hdf5", ("h5", "hdf5")),
    Format("R&S waveform", rb"\{TYPE: ?(?:[\w-]*WV|RAW16LE)", "waveform.open_waveform", ("wv", "wvh")),
    Format("tar archive", rb".{257}ustar[\0 ]", "opening.open_tar", ("tar",)),
    Format("compressed URH signal", rb"BZh[1-9]1AY&SY", "urh.open_coco", ("coco",)),
    Format(
        "GNU Radio metadata file",
        rb"[\x07\x09]\x07\x02\0(?:\x04(?:strt|cplx|type|size)|\x05bytes|\x07(?:rx_time|rx_rate|version))",
        "gnu_radio.open_metadata",
    ),
    Format(
        "compressed file or archive",
        rb"\x1f\x8b\x08[\0-\x1f]....[\0\x02\x04][\0-\x0d\x13\xff]|\xfd7zXZ\0|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18"
        rb"|7z\xbc\xaf\x27\x1c|Rar!\x1a\x07",
        extensions=("gz", "tgz", "xz", "bz2", "zst", "lz4", "zip", "7z", "rar"),
        remedy=_UNPACK,
    ),
    Format(
        "audio file of another kind than WAV",
        rb"fLaC[\0\x80]\0\0\x22|OggS\0|ID3[\x02-\x04]\0|FORM....AIF|riff\x2e\x91\xcf\x11|caff\0\x01|\.snd\0\0",
        remedy=_CONVERT,
    ),
    Format("SatDump ZIQ file", rb"ZIQ[_2]", remedy="Convert it to cs16 or WAV with SatDump"),
    Format("Qt-DAB recording", rb"<\?xml [^>]*>\s*<SDR>", remedy=_CONVERT),
    Format("Tektronix SIQ or TIQ file", rb"RSASIQHT|(?:<\?xml [^>]*>\s*)?<DataFile offset=", remedy=_EXPORT),
    Format(
        "oscilloscope's binary file",
        rb".{0,24}WAVEDESC|..:WFM#|:WFMP(?:RE)?:|(?:AG|RG)(?:0[13]|10)....(?:\0{4})?[\x01-\x10]\0\0\0|TDSm.\0\0\0",
        remedy=_EXPORT,
    ),
    Format(
        "packet capture",
        rb"(?:\xd4\xc3|\x4d\x3c)\xb2\xa1\x02\0|\xa1\xb2(?:\xc3\xd4|\x3c\x4d)\0\x02|\n\r\r\n....\x4d\x3c\x2b\x1a",
        remedy="Take the samples out of its packets",
    ),
    Format(
        "Python pickle",
        rb"\x80[\x04\x05]\x95....\0{4}|\x80[\x02\x03](?:[}\]]q[\0\x01]|c(?:numpy|pandas|collections))|\([dl]p[01]\n",
        remedy="Pickles can run code. Save the array with numpy.save",
    ),
    Format(
        "picture, document or table",
        rb"\x89PNG\r\n|\xff\xd8\xff[\xe0\xe1]..(?:JFIF|Exif)|%PDF-|\xd0\xcf\x11\xe0\xa1\xb1|PAR1\x15",
        remedy=_NO_CAPTURE,
    ),
    Format("SDRangel recording", rb".{20}[\x10\x18]\0\0\0", "sdrangel.open_sdriq", ("sdriq",), confirm=_has_checksum),
)
_ANY = re.compile(b"|".join(b"(%s)" % each.signature for each in FORMATS), re.DOTALL)
BY_EXTENSION = {extension: each for each in FORMATS for extension in each.extensions}


def format_of(data: bytes) -> Format | None:
    """The format of a file that starts with these bytes."""
    match = _ANY.match(data)
    if not match or not match.lastindex:
        return None
    found = FORMATS[match.lastindex - 1]
    return found if found.confirm is None or found.confirm(data) else None
