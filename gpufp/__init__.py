"""Tell individual radio transmitters apart, on a GPU or a CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpufp.errors import GpufpError, GpufpWarning

__version__ = "0.1.0"

# Names load on first use, so that `import gpufp` and `gpufp --help` do not wait for the scientific stack.
_HOMES = {
    "FeatureExtractor": "features.extractor",
    "bispectrum": "transforms.bispectrum",
    "denoise": "transforms.denoise",
    "entropies": "transforms.steady_state",
    "open_capture": "captures",
    "spwvd": "transforms.spwvd",
    "find_bursts": "bursts",
    "Fingerprinter": "fingerprinter",
    "load": "fingerprinter",
    "evaluate": "evaluation",
    "cluster": "clustering",
    "extract": "bulk.tables",
    "identify": "bulk.tables",
    "train": "bulk.training",
    "read_bursts": "bulk.gathering",
}

__all__ = ["GpufpError", "GpufpWarning"]

if TYPE_CHECKING:
    pass


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gpufp' has no attribute {name!r}")
    return getattr(import_module(f"gpufp.{_HOMES[name]}"), name)
