"""Reads captures as their recorders wrote them, and writes SigMF and CSV."""

from gpufp.captures.capture import Capture
from gpufp.captures.decoding import decode
from gpufp.captures.labels import LabelRow
from gpufp.captures.opening import open_capture
from gpufp.captures.options import ReadOptions
from gpufp.captures.sample_types import SampleType, parse_type
from gpufp.captures.sigmf_writing import Annotation, write_annotations, write_sigmf_meta
from gpufp.captures.spans import Piece, Pieces, Span
from gpufp.captures.tables import escape_text, unescape_text, write_csv

__all__ = [
    "Annotation",
    "Capture",
    "LabelRow",
    "Piece",
    "Pieces",
    "ReadOptions",
    "SampleType",
    "Span",
    "decode",
    "escape_text",
    "open_capture",
    "parse_type",
    "unescape_text",
    "write_annotations",
    "write_csv",
    "write_sigmf_meta",
]
