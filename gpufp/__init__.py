"""Tell individual radio transmitters apart, on a GPU or a CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpufp.errors import GpufpError as GpufpError
from gpufp.errors import GpufpWarning as GpufpWarning

__version__ = "0.1.0"

# Names load on first use, so that `import gpufp` and `gpufp --help` do not wait for the scientific stack.
_HOMES = {
    "Capture": "captures",
    "FeatureExtractor": "features.extractor",
    "Fingerprinter": "recognition.fingerprinter",
    "GreyRelationalClassifier": "models.grey",
    "PCA": "models.pca",
    "Reception": "recognition.reception",
    "TransientClassifier": "features.transient_method",
    "TransientEnvelopes": "features.transient_method",
    "bispectrum": "transforms.bispectrum",
    "cluster": "recognition.clustering",
    "cluster_files": "jobs.clusters",
    "denoise": "transforms.denoise",
    "entropies": "transforms.steady_state",
    "envelope": "transforms.envelope",
    "evaluate": "recognition.evaluation",
    "evaluate_files": "jobs.evaluating",
    "extract": "jobs.streaming",
    "find_bursts": "bursts",
    "identify": "jobs.streaming",
    "label": "jobs.naming",
    "load": "recognition.fingerprinter",
    "open_capture": "captures",
    "read_bursts": "jobs.gathering",
    "spwvd": "transforms.spwvd",
    "train": "jobs.training",
    "vote": "recognition.verdicts",
    "watch": "jobs.streaming",
}
_PACKAGES = ("plot", "simulate")

if TYPE_CHECKING:
    from gpufp import plot as plot
    from gpufp import simulate as simulate
    from gpufp.bursts import find_bursts as find_bursts
    from gpufp.captures import Capture as Capture
    from gpufp.captures import open_capture as open_capture
    from gpufp.features.extractor import FeatureExtractor as FeatureExtractor
    from gpufp.features.transient_method import TransientClassifier as TransientClassifier
    from gpufp.features.transient_method import TransientEnvelopes as TransientEnvelopes
    from gpufp.jobs.clusters import cluster_files as cluster_files
    from gpufp.jobs.evaluating import evaluate_files as evaluate_files
    from gpufp.jobs.gathering import read_bursts as read_bursts
    from gpufp.jobs.naming import label as label
    from gpufp.jobs.streaming import extract as extract
    from gpufp.jobs.streaming import identify as identify
    from gpufp.jobs.streaming import watch as watch
    from gpufp.jobs.training import train as train
    from gpufp.models.grey import GreyRelationalClassifier as GreyRelationalClassifier
    from gpufp.models.pca import PCA as PCA
    from gpufp.recognition.clustering import cluster as cluster
    from gpufp.recognition.evaluation import evaluate as evaluate
    from gpufp.recognition.fingerprinter import Fingerprinter as Fingerprinter
    from gpufp.recognition.fingerprinter import load as load
    from gpufp.recognition.reception import Reception as Reception
    from gpufp.recognition.verdicts import vote as vote
    from gpufp.transforms.bispectrum import bispectrum as bispectrum
    from gpufp.transforms.denoise import denoise as denoise
    from gpufp.transforms.envelope import envelope as envelope
    from gpufp.transforms.spwvd import spwvd as spwvd
    from gpufp.transforms.steady_state import entropies as entropies
else:
    __all__ = ["GpufpError", "GpufpWarning", *_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"gpufp.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'gpufp' has no attribute {name!r}")
    return getattr(import_module(f"gpufp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_PACKAGES})
