"""Rohde & Schwarz's `.iq.tar`: a plain tar archive of an XML description and the samples."""

from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import numpy as np

from gpufp.captures.archives import Extent
from gpufp.captures.capture import Capture
from gpufp.captures.headed import plain_capture, tuned
from gpufp.captures.options import MOST_CHANNELS, ReadOptions
from gpufp.captures.probing import check_floats
from gpufp.captures.problems import parsing, shown
from gpufp.captures.sample_types import SampleType
from gpufp.captures.stores import ConvertedStore

MOST_XML_BYTES = 16 << 20
_KIND = "R&S iq.tar file"
_TYPES = {"int8": "|i1", "int16": "<i2", "int32": "<i4", "float32": "<f4", "float64": "<f8"}


class _Builder(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ValueError("its XML declares a document type, whose entities could fill the memory")


def open_iq_tar(path: Path, members: dict[str, Extent], description: str, options: ReadOptions) -> Capture:
    with parsing(path, _KIND):
        fields = _fields(members[description])
        name, form, dtype = (fields.get(key, "") for key in ("DataFilename", "Format", "DataType"))
        data = members.get(str(PurePosixPath(description).parent / name))
        channels = int(fields.get("NumberOfChannels") or 1)
        if data is None:
            raise ValueError(f"its samples, {shown(name)}, are missing")
        if form not in ("complex", "real", "polar") or dtype not in _TYPES or not 0 < channels <= MOST_CHANNELS:
            raise ValueError(f"it states {channels} channels of {shown(form)} samples of type {shown(dtype)}")
        stated = int(fields["Samples"]) if fields.get("Samples") else None
    in_file, channel = SampleType(_TYPES[dtype], form != "real"), options.channel_of(path, channels)
    capture = plain_capture(
        path, "iq-tar", in_file, data.offset, data.size, stated=stated, channels=channels, channel=channel
    )
    check_floats(capture)
    if form == "polar":
        capture.store = ConvertedStore(capture.store, in_file.sample_bytes, _FromPolar(in_file.stored))
        capture.sample_type = SampleType("<f4", True)
    # Its DateTime is the instrument's local time.
    return tuned(capture, fields.get("Clock"), fields.get("CenterFrequency"))


def _fields(xml: Extent) -> dict[str, str]:
    """The text of each element, wherever it lies: instruments put the centre frequency in several places."""
    if xml.size > MOST_XML_BYTES:
        raise ValueError(f"its XML is past the limit of {MOST_XML_BYTES >> 20} MiB")
    root = ElementTree.fromstring(xml.read(), ElementTree.XMLParser(target=_Builder()))
    # The root's own children come last, and so win.
    return {element.tag: (element.text or "").strip() for element in (*reversed(list(root.iter())), *root)}


class _FromPolar:
    def __init__(self, stored: np.dtype) -> None:
        self.stored = stored

    def __call__(self, stored: np.ndarray, out: np.ndarray) -> None:
        magnitude, phase = stored.view(self.stored).reshape(-1, 2).T
        with np.errstate(all="ignore"):
            out.view(np.complex64)[:] = magnitude * np.exp(1j * phase)
