"""cuSOLVER, by NumPy and LAPACK. Parameters have cuSOLVER's names. These calls are not in the account."""

import numpy as np

from tests.cupy_on_cpu.cublas import DTYPES, lapack, matrices, matrix, pointers
from tests.cupy_on_cpu.entry_points import entry_point, view

VERSION = (12, 0, 0)


def _real(kind):
    return np.finfo(DTYPES[kind]).dtype


@entry_point("cusolverGetProperty", "ip")
def get_property(part, value):
    view(value, "i4")[...] = VERSION[part]


@entry_point("cusolverDn{}gesvd_bufferSize", "piip", "SDCZ")
@entry_point("cusolverDn{}gesvdjBatched_bufferSize", "piiipippipip", "SDCZ")
@entry_point("cusolverDn{}syevjBatched_bufferSize", "piiipipp", "SD")
@entry_point("cusolverDn{}heevjBatched_bufferSize", "piiipipp", "CZ")
@entry_point("cusolverDn{}getrf_bufferSize", "piipip", "SDCZ")
@entry_point("cusolverDn{}potrf_bufferSize", "piipip", "SDCZ")
def buffer_size(*arguments):
    view(arguments[-1], "i4")[...] = 16


@entry_point("cusolverDn{}gesvd", "piiiipippipipipp", "SDCZ")
def gesvd(kind, handle, job_u, job_v, m, n, a, lda, s, u, ldu, vt, ldvt, work, lwork, rwork, info):
    assert m >= n, "cuSOLVER takes only tall matrices"
    job_u, job_v, a = chr(job_u & 255), chr(job_v & 255), matrix(a, kind, m, n, lda)
    left, view(s, _real(kind), (n,))[:], right = np.linalg.svd(a, full_matrices=job_u == "A")
    if job_u != "N":
        (a if job_u == "O" else matrix(u, kind, *left.shape, ldu))[:] = left
    if job_v != "N":
        (a[:n] if job_v == "O" else matrix(vt, kind, n, n, ldvt))[:] = right
    view(info, "i4")[...] = 0


@entry_point("cusolverDn{}gesvdjBatched", "piiipippipipippi", "SDCZ")
def gesvdj_batched(kind, handle, wants_vectors, m, n, a, lda, s, u, ldu, v, ldv, work, lwork, info, params, count):
    left, values, right = np.linalg.svd(matrices(a, kind, m, n, lda, lda * n, count))
    view(s, _real(kind), values.shape)[:] = values
    if wants_vectors:
        matrices(u, kind, m, m, ldu, ldu * m, count)[:] = left
        matrices(v, kind, n, n, ldv, ldv * n, count)[:] = right.conj().mT
    view(info, "i4", (count,))[:] = 0


@entry_point("cusolverDn{}syevjBatched", "piiipippippi", "SD")
@entry_point("cusolverDn{}heevjBatched", "piiipippippi", "CZ")
def syevj_batched(kind, handle, wants_vectors, uplo, n, a, lda, w, work, lwork, info, params, count):
    a = matrices(a, kind, n, n, lda, lda * n, count)
    view(w, _real(kind), (count, n))[:], vectors = np.linalg.eigh(a, "LU"[uplo])
    a[:] = vectors if wants_vectors else np.nan
    view(info, "i4", (count,))[:] = 0


@entry_point("cusolverDnXsyevd_bufferSize", "ppiiliplipipp")
def device_and_host_buffer_sizes(*arguments):
    view(arguments[-2], "u8")[...] = view(arguments[-1], "u8")[...] = 16


@entry_point("cusolverDnXsyevd", "ppiiliplipiplplp")
def syevd(handle, params, wants_vectors, uplo, n, kind, a, lda, w_kind, w, *rest):
    syevj_batched(kind, handle, wants_vectors, uplo, n, a, lda, w, None, 0, rest[-1], params, 1)


@entry_point("cusolverDn{}getrf", "piipippp", "SDCZ")
def getrf(kind, handle, m, n, a, lda, work, pivots, info):
    a = matrix(a, kind, m, n, lda)
    a[:], order, view(info, "i4")[...] = lapack(kind, "getrf")(a)
    view(pivots, "i4", order.shape)[:] = order + 1


@entry_point("cusolverDn{}getrs", "piiipippip", "SDCZ")
def getrs(kind, handle, op, n, nrhs, a, lda, pivots, b, ldb, info):
    a, order, b = matrix(a, kind, n, n, lda), view(pivots, "i4", (n,)) - 1, matrix(b, kind, n, nrhs, ldb)
    b[:], view(info, "i4")[...] = lapack(kind, "getrs")(a, order, b, op)


@entry_point("cusolverDn{}potrf", "piipipip", "SDCZ")
def potrf(kind, handle, is_upper, n, a, lda, work, lwork, info):
    a = matrix(a, kind, n, n, lda)
    a[:], view(info, "i4")[...] = lapack(kind, "potrf")(a, lower=not is_upper, clean=False)


@entry_point("cusolverDn{}potrfBatched", "piipipi", "SDCZ")
def potrf_batched(kind, handle, is_upper, n, all_a, lda, info, count):
    for i, a in enumerate(pointers(all_a, count)):
        potrf(kind, handle, is_upper, n, a, lda, None, 0, info + 4 * i)
