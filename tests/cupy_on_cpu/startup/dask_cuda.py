"""With one card, dask-cuda's cluster is Dask's own."""

from distributed import LocalCluster as LocalCUDACluster

__all__ = ["LocalCUDACluster"]
