"""With one card, dask-cuda's cluster is Dask's own."""

from distributed import LocalCluster as LocalCUDACluster
from distributed import __version__

__all__ = ["LocalCUDACluster", "__version__"]
