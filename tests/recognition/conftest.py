import pytest

from gpufp.simulate import Channel, labelled_bursts

CHANNEL = Channel(snr_db=20, multipath=0.05)


@pytest.fixture(scope="session")
def training():
    return labelled_bursts(4, bursts=8, recordings=3, channel=CHANNEL)


@pytest.fixture(scope="session")
def testing():
    return labelled_bursts(4, bursts=3, recordings=4, channel=CHANNEL, seed=1)


@pytest.fixture(scope="session")
def model(training):
    """Shared, so never change it."""
    from gpufp.recognition.fingerprinter import Fingerprinter

    return Fingerprinter(device="cpu").fit(*training)
