from types import SimpleNamespace

import numpy as np
import pytest

import gpufp
from gpufp.simulate import make_emitters, write_capture


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def short_dc_blocks(monkeypatch):
    """So that a small file is long beside the stretch on which its last rows depend."""
    for module in ("bursts.dc", "dataset.cutting"):
        monkeypatch.setattr(f"gpufp.{module}.DC_BLOCK", 512)


@pytest.fixture(scope="session")
def band(tmp_path_factory):
    """A model of three radios, and the bytes of a later cs16 capture in which a fourth is on the air too."""
    folder, radios = tmp_path_factory.mktemp("band"), make_emitters(4)
    for run in range(2):
        write_capture(folder / f"known/run{run}", radios[:3], bursts=12, seed=run, dtype="cs16")
    gpufp.train(folder / "known", folder / "site.gpufp", device="cpu")
    later = write_capture(folder / "later", radios, bursts=12, seed=9, dtype="cs16", duty=0.1)
    capture = gpufp.open_capture(later.meta)
    options = {"sample_rate": capture.sample_rate, "center_frequency": capture.center_frequency, "device": "cpu"}
    return SimpleNamespace(
        model=folder / "site.gpufp",
        bytes=later.data.read_bytes(),
        starts=np.array([span.start for span in capture.annotations]),
        senders=np.array([span.label for span in capture.annotations]),
        options=options,
        flags=[text for name, value in options.items() for text in (f"--{name.replace('_', '-')}", str(value))],
    )
