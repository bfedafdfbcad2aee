"""Times the whole job, from a crowded raw capture in the page cache to a stored table of verdicts."""

import shutil
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

from gpufp.errors import GpufpWarning
from gpufp.jobs.streaming import identify
from gpufp.jobs.training import train
from gpufp.simulate.recording import Recording, write_capture

SAMPLE_RATE, CENTER_FREQUENCY = 2e6, 1622e6
SCENE_SAMPLES = 1 << 21
"""Of distinct simulated traffic. A longer capture repeats it, since simulating is far slower than identifying."""
_MOST_SAMPLES = 1 << 29
_SAMPLE_BYTES = 4


@dataclass(frozen=True)
class JobSpeed:
    samples: int
    bursts: int
    seconds: float


class CrowdedBand:
    """Four emitters on eight channels that are all in use at once, as cs16 at 2 MS/s, and a model of them."""

    def __init__(self, folder: Path, samples: int = SCENE_SAMPLES) -> None:
        self.folder, self.model, self.samples = folder, folder / "band.gpufp", samples
        known = [self._simulated(f"known-{seed}", seed, samples=SCENE_SAMPLES // 2).meta for seed in (0, 1)]
        with warnings.catch_warnings(action="ignore", category=GpufpWarning):
            train(known, self.model, device="cpu")
        self._scene = self._simulated("later", 2, samples=samples).data.read_bytes()

    def _simulated(self, name: str, seed: int, samples: int) -> Recording:
        return write_capture(
            self.folder / name,
            samples=samples,
            sample_rate=SAMPLE_RATE,
            center_frequency=CENTER_FREQUENCY,
            carriers=8,
            overlap=True,
            dtype="cs16",
            seed=seed,
        )

    def capture(self, repeats: int) -> Path:
        """A raw file with no annotations, so its bursts must be detected."""
        path = self.folder / f"crowded-{repeats}.cs16"
        if not path.exists():
            with path.open("wb") as file:
                file.writelines([self._scene] * repeats)
        return path

    def identify(self, repeats: int, device: str, output: str = "verdicts.parquet") -> JobSpeed:
        capture, began = self.capture(repeats), time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=GpufpWarning):
            summary = identify(
                self.model,
                capture,
                self.folder / output,
                overwrite=True,
                device=device,
                sample_rate=SAMPLE_RATE,
                center_frequency=CENTER_FREQUENCY,
            )
        return JobSpeed(repeats * self.samples, summary.rows, time.perf_counter() - began)

    def speed(self, device: str, seconds: float) -> JobSpeed:
        """On a capture that is made longer until it takes `seconds`. The first run at each length only warms up."""
        most = min(_MOST_SAMPLES, shutil.disk_usage(self.folder).free // (4 * _SAMPLE_BYTES)) // self.samples
        repeats = 1
        while True:
            self.identify(repeats, device)
            speed = self.identify(repeats, device)
            if speed.seconds >= seconds or 4 * repeats > most:
                return speed
            repeats *= 4
