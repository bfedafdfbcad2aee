"""Seeded test signals: emitters with their own impairments, channels, labelled arrays and annotated captures."""

from gpufp.simulate.arrays import LabelledBursts, labelled_bursts, reference_segments
from gpufp.simulate.channels import Channel
from gpufp.simulate.emitters import Emitter, make_emitters
from gpufp.simulate.recording import Recording, write_capture
from gpufp.simulate.studies import study_qpsk, study_transients

__all__ = [
    "Channel",
    "Emitter",
    "LabelledBursts",
    "Recording",
    "labelled_bursts",
    "make_emitters",
    "reference_segments",
    "study_qpsk",
    "study_transients",
    "write_capture",
]
