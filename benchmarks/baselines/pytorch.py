"""Batched library calls, compiled by PyTorch, with every way that the libraries offer to get singular values."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from benchmarks.baselines.plain_numpy import windows

Solver = Callable[[Tensor], Tensor]
_compiled = torch.compile(dynamic=False, disable=not torch.cuda.is_available())


@_compiled
def _smoothed_products(re: Tensor, im: Tensor, window: Tensor) -> Tensor:
    re, im = (torch.nn.functional.pad(part, (71, 72)) for part in (re, im))
    lag = torch.arange(64, device=re.device)
    first = 16 * torch.arange(128, device=re.device)[:, None] + 63
    real = imag = 0
    for j in range(33):
        a, b, c, d = re[:, first + j + lag], im[:, first + j + lag], re[:, first + j - lag], im[:, first + j - lag]
        real, imag = real + window[j] * (a * c + b * d), imag + window[j] * (b * c - a * d)
    return torch.stack([real, imag], -1)


@_compiled
def _lloyd_step(cells: Tensor, total: Tensor, cut: Tensor) -> Tensor:
    above = cells > cut[:, None]
    count, mass = above.sum(1), (cells * above).sum(1)
    return (mass / count + (total - mass) / (cells.shape[1] - count)) / 2


@_compiled
def _triple_product_sizes(re: Tensor, im: Tensor) -> Tensor:
    f = torch.arange(128, device=re.device)
    third = (f[:, None] + f) % 128
    real = imag = 0
    for frame in range(re.shape[1]):
        a, b = re[:, frame], im[:, frame]
        p = a[:, :, None] * a[:, None] - b[:, :, None] * b[:, None]
        q = a[:, :, None] * b[:, None] + b[:, :, None] * a[:, None]
        real, imag = real + p * a[:, third] + q * b[:, third], imag + q * a[:, third] - p * b[:, third]
    return (real * real + imag * imag).sqrt()


def bits(values: Tensor) -> Tensor:
    return torch.special.entr(values / values.sum(-1, keepdim=True)).sum(-1) / math.log(2)


class Pipeline:
    def __init__(self, device: str) -> None:
        self.window, self.weights = (torch.tensor(each, dtype=torch.float32, device=device) for each in windows())

    def clean_maps(self, x: Tensor) -> Tensor:
        spectrum = torch.fft.fft(x / x.abs().square().mean(-1, keepdim=True).sqrt())
        edge, zeros = spectrum[:, 512:513] / 2, spectrum.new_zeros(len(x), 1023)
        z = 2 * torch.fft.ifft(torch.cat([spectrum[:, :512], edge, zeros, edge, spectrum[:, 513:]], 1))
        products = torch.view_as_complex(_smoothed_products(z.real, z.imag, self.window))
        maps = torch.fft.hfft(products * self.weights, 128)
        cells = maps.abs().flatten(1)
        total, cut = cells.sum(1), (cells.amin(1) + cells.amax(1)) / 2
        for _ in range(100):
            cut, before = _lloyd_step(cells, total, cut), cut
            if torch.equal(cut, before):
                break
        return maps * (cells > cut[:, None]).view_as(maps)

    def entropies(self, x: Tensor, solver: Solver) -> Tensor:
        maps, frames = self.clean_maps(x), (x.sgn() * x.abs().sqrt()).unfold(1, 128, 64)
        spectra = torch.fft.fft(frames - frames.mean(-1, keepdim=True))
        sizes = _triple_product_sizes(spectra.real.contiguous(), spectra.imag.contiguous())
        shares = sizes.diagonal(dim1=1, dim2=2) / sizes.sum((1, 2))[:, None]
        slices = torch.special.entr(shares).sum(-1) / math.log(10)
        return torch.stack([bits(solver(maps)), slices, bits(maps.abs().sum(1))], 1)


def _by_gram(eigenvalues: Solver, precision: torch.dtype) -> Solver:
    def solve(maps: Tensor) -> Tensor:
        maps = maps.to(precision)
        return eigenvalues(maps.mT @ maps).clamp(min=0).sqrt().float()

    return solve


def _xsyev_batched(gram: Tensor) -> Tensor:
    """cuSOLVER's own batched solver, which neither PyTorch nor CuPy calls. It runs on the default stream."""
    import numpy as np
    from nvmath import CudaDataType
    from nvmath.bindings import cublas, cusolver, cusolverDn

    gram, (count, side, _) = gram.contiguous(), gram.shape
    kind = CudaDataType.CUDA_R_64F if gram.dtype == torch.float64 else CudaDataType.CUDA_R_32F
    values, info = gram.new_empty(count, side), gram.new_empty(count, dtype=torch.int32)
    handle, options = cusolverDn.create(), cusolverDn.create_params()
    try:
        modes = cusolver.EigMode.NOVECTOR, cublas.FillMode.LOWER
        problem = (handle, options, *modes, side, kind, gram.data_ptr(), side, kind, values.data_ptr(), kind)
        on_device, on_host = cusolverDn.xsyev_batched_buffer_size(*problem, count)
        device_work, host_work = gram.new_empty(on_device, dtype=torch.uint8), np.empty(on_host, np.uint8)
        work = device_work.data_ptr(), on_device, host_work.ctypes.data, on_host
        cusolverDn.xsyev_batched(*problem, *work, info.data_ptr(), count)
        torch.cuda.synchronize()
    finally:
        cusolverDn.destroy_params(options)
        cusolverDn.destroy(handle)
    return values


def _cupy_svd(maps: Tensor) -> Tensor:
    import cupy

    return torch.from_dlpack(cupy.linalg.svd(cupy.from_dlpack(maps), compute_uv=False))


# Each with the number of maps that it is tried on, since some loop over them.
SOLVERS: dict[str, tuple[Solver, int]] = {
    "PyTorch svdvals": (torch.linalg.svdvals, 128),
    "PyTorch svdvals, gesvda": (lambda maps: torch.linalg.svdvals(maps, driver="gesvda"), 1024),
    "CuPy svd": (_cupy_svd, 128),
    "eigvalsh, float32 Gram": (_by_gram(torch.linalg.eigvalsh, torch.float32), 1024),
    "eigvalsh, float64 Gram": (_by_gram(torch.linalg.eigvalsh, torch.float64), 1024),
    "XsyevBatched, float32 Gram": (_by_gram(_xsyev_batched, torch.float32), 4096),
    "XsyevBatched, float64 Gram": (_by_gram(_xsyev_batched, torch.float64), 4096),
}
