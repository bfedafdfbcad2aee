"""Pictures of captures, bursts and fingerprints. Each is a Matplotlib figure that needs no display and no pyplot."""

from gpufp.plot.burst import bispectrum, spwvd
from gpufp.plot.capture import spectrogram
from gpufp.plot.files import picture
from gpufp.plot.maps import fingerprints
from gpufp.plot.saving import save

__all__ = ["bispectrum", "fingerprints", "picture", "save", "spectrogram", "spwvd"]
