"""Files that are nothing but samples."""

from pathlib import Path

from gpufp.captures.capture import Capture
from gpufp.captures.options import ReadOptions
from gpufp.captures.probing import Head, check_floats, is_plausibly_cu8, refuse_text
from gpufp.captures.sample_types import SampleType, named_type, parse_type
from gpufp.captures.sidecars import PORTAPACK_EXTENSIONS, portapack_values
from gpufp.captures.spans import Pieces
from gpufp.captures.stores import FileStore, whole_frames
from gpufp.errors import FileError

_ASK = "Give it with --dtype: cu8 for RTL-SDR, cs8 for HackRF, cs16 for most other radios, cf32 for GNU Radio"


def extension(name: str) -> str:
    stem, _, last = name.rpartition(".")
    return last.lower() if stem else ""


def type_in_name(name: str) -> SampleType | None:
    """By the extension, or by the ending that gqrx or SigDigger gives."""
    return named_type("cf32" if name.lower().endswith(("_fc.raw", "_float32_iq.raw")) else extension(name))


def open_raw(path: Path, kind: str, sample_type: SampleType | None, head: Head, options: ReadOptions) -> Capture:
    """`kind` is the extension, and `sample_type` what the option or the name gives."""
    refuse_text(path, head.data)
    options.channel_of(path, 1)
    if sample_type is None:
        if kind != "data":
            raise FileError(path, f"does not say what type its samples are. {_ASK}")
        sample_type = parse_type("cu8")
        if not is_plausibly_cu8(_capture(path, sample_type, head.size // 2, options)):
            raise FileError(path, f"does not look like rtl_433's cu8, and does not say what type it is. {_ASK}")
    capture = _capture(path, sample_type, whole_frames(path, head.size, sample_type.sample_bytes), options)
    check_floats(capture, head)
    if kind in PORTAPACK_EXTENSIONS and (stated := portapack_values(path)):
        note, capture.sample_rate, center = stated
        capture.files, capture.pieces = (path, note), Pieces(len(capture), centers=(center,))
    return capture


def _capture(path: Path, sample_type: SampleType, samples: int, options: ReadOptions) -> Capture:
    return Capture(
        path=path,
        format="raw",
        sample_type=sample_type,
        store=FileStore(path, sample_type.sample_bytes, sample_type.sample_bytes),
        pieces=Pieces(samples),
        origins={
            "format": "option" if options.dtype else "file name",
            "dtype": "option" if options.dtype else "file name",
            "samples": "file size",
            "channels": "format",
        },
    )
