"""cuBLAS, by NumPy and LAPACK. Parameters have cuBLAS's names, and matrices are in columns."""

import numpy as np
import scipy.linalg

from tests.cupy_on_cpu.account import charge
from tests.cupy_on_cpu.entry_points import entry_point, view

# By cudaDataType, and by the letter in a function's name.
DTYPES = {0: "f4", 1: "f8", 2: "f2", 4: "c8", 5: "c16", "S": "f4", "D": "f8", "C": "c8", "Z": "c16"}
PLAIN, TRANSPOSED, CONJUGATED = range(3)


def matrices(address, kind, rows, columns, leading, stride=0, count=1, op=PLAIN):
    if leading < max(1, rows if op == PLAIN else columns):
        raise ValueError(f"a leading dimension of {leading} for {rows} x {columns} with operation {op}")
    x = view(
        address, DTYPES[kind], (count, rows, columns), (stride, 1, leading) if op == PLAIN else (stride, leading, 1)
    )
    return x.conj() if op == CONJUGATED else x


def matrix(address, kind, rows, columns, leading):
    return matrices(address, kind, rows, columns, leading)[0]


def pointers(address, count):
    return view(address, "u8", (count,)).tolist()


def lapack(kind, name):
    return scipy.linalg.get_lapack_funcs(name, dtype=DTYPES[kind])


@entry_point("cublasGetVersion", "pp")
def get_version(handle, version):
    view(version, "i4")[...] = 130100


@entry_point("cublasGemmStridedBatchedEx", "piiiiippiilpiilppiili")
@np.errstate(all="ignore")
def gemm(handle, op_a, op_b, m, n, k, alpha, a, a_kind, lda, a_stride, b, b_kind, ldb, b_stride, beta, *result):
    c, kind, ldc, c_stride, count = result
    alpha, beta = view(alpha, DTYPES[kind]), view(beta, DTYPES[kind])
    a = matrices(a, a_kind, m, k, lda, a_stride, count, op_a)
    b = matrices(b, b_kind, k, n, ldb, b_stride, count, op_b)
    c = matrices(c, kind, m, n, ldc, c_stride, count)
    flops = 2 * count * m * n * k * (4 if c.dtype.kind == "c" else 1)
    charge("cuBLAS", count * (m * k + k * n + m * n) * c.itemsize, flops)
    c[:] = alpha * (a @ b) + (beta * c if beta else 0)


@entry_point("cublasGemmEx", "piiiiippiipiippii")
@entry_point("cublasSgemmEx", "piiiiippiipiippii")
def gemm_ex(handle, op_a, op_b, m, n, k, alpha, a, a_kind, lda, b, b_kind, ldb, beta, c, kind, ldc):
    gemm(handle, op_a, op_b, m, n, k, alpha, a, a_kind, lda, 0, b, b_kind, ldb, 0, beta, c, kind, ldc, 0, 1)


@entry_point("cublas{}gemm", "piiiiippipippi", "SDCZ")
def gemm_single(kind, handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    gemm_ex(handle, op_a, op_b, m, n, k, alpha, a, kind, lda, b, kind, ldb, beta, c, kind, ldc)


@entry_point("cublas{}gemmStridedBatched", "piiiiippilpilppili", "SDCZ")
def gemm_strided(kind, handle, op_a, op_b, m, n, k, alpha, a, lda, a_stride, b, ldb, b_stride, beta, c, *rest):
    gemm(handle, op_a, op_b, m, n, k, alpha, a, kind, lda, a_stride, b, kind, ldb, b_stride, beta, c, kind, *rest)


@entry_point("cublas{}gemmBatched", "piiiiippipippii", "SDCZ")
def gemm_batched(kind, handle, op_a, op_b, m, n, k, alpha, all_a, lda, all_b, ldb, beta, all_c, ldc, count):
    for a, b, c in zip(pointers(all_a, count), pointers(all_b, count), pointers(all_c, count), strict=True):
        gemm_single(kind, handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)


@entry_point("cublas{}getrfBatched", "pipippi", "SDCZ")
def getrf_batched(kind, handle, n, all_a, lda, pivots, info, count):
    pivots, info = view(pivots, "i4", (count, n)), view(info, "i4", (count,))
    for i, address in enumerate(pointers(all_a, count)):
        a = matrix(address, kind, n, n, lda)
        a[:], pivots[i], info[i] = lapack(kind, "getrf")(a)
    # SciPy counts them from 0.
    pivots += 1


@entry_point("cublas{}getrsBatched", "piiipippipi", "SDCZ")
def getrs_batched(kind, handle, op, n, nrhs, all_a, lda, pivots, all_b, ldb, info, count):
    for a, order, b in zip(pointers(all_a, count), view(pivots, "i4", (count, n)), pointers(all_b, count), strict=True):
        b = matrix(b, kind, n, nrhs, ldb)
        b[:] = lapack(kind, "getrs")(matrix(a, kind, n, n, lda), order - 1, b, op)[0]
    view(info, "i4")[...] = 0


@entry_point("cublas{}getriBatched", "pipippipi", "SDCZ")
def getri_batched(kind, handle, n, all_a, lda, pivots, all_c, ldc, info, count):
    pivots, info = view(pivots, "i4", (count, n)), view(info, "i4", (count,))
    for i, (a, c) in enumerate(zip(pointers(all_a, count), pointers(all_c, count), strict=True)):
        matrix(c, kind, n, n, ldc)[:], info[i] = lapack(kind, "getri")(matrix(a, kind, n, n, lda), pivots[i] - 1)
