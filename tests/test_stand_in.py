"""The stand-in computes what a GPU does, and catches what it claims to. The first tests also run on a real GPU."""

import sys

import numpy as np
import pytest

import gpufp.device
from gpufp.device import select_backend
from tests.cupy_on_cpu import hooks, instructions
from tests.support.devices import FORWARD, REVERSE, use

LANES = np.arange(32)
KEYS = np.random.default_rng(0).integers(-5, 6, 64).astype(np.int32)
WARPS = KEYS.reshape(2, 32)


@pytest.fixture
def cupy(cuda):
    return select_backend(cuda).xp


@pytest.fixture(params=[FORWARD, REVERSE])
def stand_in(request, monkeypatch):
    return select_backend(use(request.param, monkeypatch)).xp


def kernel(cupy, body, parameters="const int* x, int* y"):
    return cupy.RawKernel(f'extern "C" __global__ void probe({parameters}) {{ int i = threadIdx.x; {body} }}', "probe")


def run(cupy, body, x=KEYS):
    y = cupy.zeros(64, np.int32)
    kernel(cupy, body)((1,), (64,), (cupy.asarray(x), y))
    return y.get()


def as_masks(flags):
    return (flags @ (1 << LANES)).astype(np.uint32).view(np.int32)


TOGETHER = {
    "__shfl_sync(~0u, x[i], 3, 8)": KEYS[np.arange(64) // 8 * 8 + 3],
    "__shfl_up_sync(~0u, x[i], 2)": WARPS[:, np.where(LANES < 2, LANES, LANES - 2)],
    "__shfl_down_sync(~0u, x[i], 2)": WARPS[:, np.where(LANES > 29, LANES, LANES + 2)],
    "__shfl_xor_sync(~0u, x[i], 5)": WARPS[:, LANES ^ 5],
    "__ballot_sync(~0u, x[i] > 0)": as_masks(WARPS > 0).repeat(32),
    "__all_sync(~0u, i < 40) + 2 * __any_sync(~0u, i == 40)": np.repeat([1, 2], 32),
    "__match_any_sync(~0u, x[i])": as_masks(WARPS[:, :, None] == WARPS[:, None]),
    "__reduce_min_sync(~0u, x[i])": WARPS.min(axis=1).repeat(32),
    "__reduce_max_sync(~0u, (unsigned)x[i])": WARPS.view(np.uint32).max(axis=1).view(np.int32).repeat(32),
    "__reduce_add_sync(__match_any_sync(~0u, x[i]), 1)": (WARPS[:, :, None] == WARPS[:, None]).sum(axis=2),
    "__syncthreads_count(x[i] > 0)": np.full(64, np.sum(KEYS > 0)),
    "!!__syncthreads_or(i == 40) + 2 * !!__syncthreads_and(i < 40)": np.ones(64),
    "__dp4a(x[i], 0x01020304, 7)": KEYS.view(np.int8).reshape(64, 4) @ [4, 3, 2, 1] + 7,
}


@pytest.mark.parametrize("expression", TOGETHER)
def test_threads_work_together(cupy, expression):
    if "reduce" in expression and int(cupy.cuda.Device().compute_capability) < 80:
        pytest.skip("needs sm_80")
    np.testing.assert_array_equal(run(cupy, f"y[i] = {expression};"), TOGETHER[expression].ravel())


def test_integer_atomics(cupy):
    body = """__shared__ int positive; if (!i) positive = 0; __syncthreads();
        atomicAdd(&positive, x[i] > 0); atomicMin(y + 1, x[i]); atomicMax(y + 2, x[i]); atomicOr(y + 3, 1 << i % 5);
        atomicInc((unsigned*)y + 4, 9); atomicCAS(y + 5, 0, 7); atomicAdd((unsigned long long*)(y + 6), 1ull << 27);
        __syncthreads(); y[0] = positive;"""
    assert run(cupy, body)[:8].tolist() == [np.sum(KEYS > 0), KEYS.min(), KEYS.max(), 31, 64 % 10, 7, 0, 2]


def test_fast_arithmetic_and_16_byte_loads(cupy):
    body = """float4 v = __ldg(x + i); float s, c; sincospif(v.x, &s, &c);
        y[i] = make_float4(s + 2 * c, __sinf(v.y) + __cosf(v.y), __expf(v.z) + __logf(v.z),
                           __fdividef(rsqrtf(v.w), 3));"""
    x = np.random.default_rng(0).uniform(0.1, 2, (64, 4)).astype(np.float32)
    y = cupy.empty_like(cupy.asarray(x))
    kernel(cupy, body, "const float4* x, float4* y")((1,), (64,), (cupy.asarray(x), y))
    a, b, c, d = x.T.astype(float)
    expected = [np.sin(np.pi * a) + 2 * np.cos(np.pi * a), np.sin(b) + np.cos(b), np.exp(c) + np.log(c), d**-0.5 / 3]
    np.testing.assert_allclose(y.get().T, expected, atol=1e-5)


def test_shared_memory_past_48_kb_must_be_asked_for(cupy, cuda):
    most, y = select_backend(cuda).most_shared, cupy.zeros(64, np.int32)
    body = f"extern __shared__ int held[]; held[{most // 4 - 1} - i] = x[i]; __syncthreads();"
    probe = kernel(cupy, body + f"y[i] = held[{most // 4 - 64} + i];")
    with pytest.raises(cupy.cuda.driver.CUDADriverError):
        probe((1,), (64,), (cupy.asarray(KEYS), y), shared_mem=most)
    with pytest.raises(cupy.cuda.driver.CUDADriverError):
        probe.max_dynamic_shared_size_bytes = most + 4
    probe.max_dynamic_shared_size_bytes = most
    probe((1,), (64,), (cupy.asarray(KEYS), y), shared_mem=most)
    np.testing.assert_array_equal(y.get(), KEYS[::-1])


def test_pinned_copies_on_a_stream_with_events(cupy, cuda):
    pinned = select_backend(cuda).staging_buffer(KEYS.nbytes).view(np.int32)
    pinned[:], x = KEYS, cupy.empty(64, np.int32)
    copying, computing = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    x.set(pinned, stream=copying)
    computing.wait_event(copying.record())
    with computing:
        (x + 1).get(out=pinned, blocking=False)
        computing.record().synchronize()
    np.testing.assert_array_equal(pinned, KEYS + 1)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_linear_algebra(cupy, dtype):
    real, imaginary = np.random.default_rng(0).standard_normal((2, 3, 5, 5))
    x = (real + 1j * imaginary if dtype is np.complex128 else real).astype(dtype)
    square = x @ x.conj().mT + np.eye(5, dtype=dtype)
    for matrices in (square, square[0]):
        for name in ("eigvalsh", "inv", "cholesky", "det"):
            found = getattr(cupy.linalg, name)(cupy.asarray(matrices)).get()
            np.testing.assert_allclose(found, getattr(np.linalg, name)(matrices), rtol=1e-3, atol=1e-5, err_msg=name)
        on_device = cupy.asarray(matrices)
        values, vectors = (part.get() for part in cupy.linalg.eigh(on_device))
        np.testing.assert_allclose(matrices @ vectors, vectors * values[..., None, :], atol=1e-3)
        left, values, right = (part.get() for part in cupy.linalg.svd(on_device))
        np.testing.assert_allclose(left * values[..., None, :] @ right, matrices, atol=1e-3)
        solved = cupy.linalg.solve(on_device, on_device @ on_device).get()
        np.testing.assert_allclose(solved, matrices, atol=1e-3)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y[i + 1] = 1;", "wrote outside its arrays"),
        ("y[i] = x[i - 1];", "read outside its arrays"),
        ("y[i] = ((const int4*)(x + 1))->x + ((const int4*)(x + 1))->w + *(long long*)(x + 1) / 3;", "misaligned"),
        ("__shared__ int held[32]; held[i] = 1; __syncthreads(); y[i] = held[x[i] & 1];", "bad shared address"),
        ("if (i % 2) __syncthreads(); else y[i] = __ballot_sync(~0u, x[i]);", "deadlock"),
        ("y[i] = clock();", "clock"),
        ('asm("pmevent 1;");', "pmevent is not in"),
    ],
)
def test_a_fault_is_named(stand_in, body, words):
    with pytest.raises(stand_in.cuda.driver.CUDADriverError, match=words):
        run(stand_in, body)


def test_guards_are_exact_to_the_byte(stand_in):
    x, probe = stand_in.zeros(64, np.uint8), kernel(stand_in, "x[i] = 1;", "unsigned char* x")
    probe((1,), (37,), (x[3:40],))
    with pytest.raises(stand_in.cuda.driver.CUDADriverError, match="wrote outside"):
        probe((1,), (38,), (x[3:40],))
    assert not x.get()[40:].any()


def test_a_missing_barrier_shows_in_one_thread_order(stand_in):
    y = run(stand_in, "volatile __shared__ int first; if (!i) first = 7; y[i] = first;")
    assert (y == 7).all() != sys.modules["tests.cupy_on_cpu.checks"].is_reversed


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (lambda x: (x.astype(np.float32), np.int32(1)), r"argument 0 is \*f4, not \*i4"),
        (lambda x: (x.get(), np.int32(1)), "argument 0 is i4"),
        (lambda x: (x, np.float32(1)), "argument 1 is f4, not i4"),
        (lambda x: (x,), "takes 2 arguments"),
    ],
)
def test_a_wrong_argument_is_refused(stand_in, wrong, words):
    with pytest.raises(TypeError, match=words):
        kernel(stand_in, "x[i] = n;", "int* __restrict__ x, int n")((1,), (1,), wrong(stand_in.asarray(KEYS)))


def test_packed_halves_are_not_taken_for_plain_numbers():
    with pytest.raises(NotImplementedError, match="f16x2"):
        instructions.translate("add.f16x2", ["%r1", "%r2", "%r3"])


def test_the_account(costs):
    backend = select_backend("cuda")
    with costs() as spent:
        x = backend.asarray(np.ones((4, 256), np.complex64))
        backend.fft.fft(backend.fft.fft(x))
        run(backend.xp, "y[i] = x[i];")
    counts = {name: spent[name] for name in ("launches", "copies_in", "copies_out", "fft_plans")}
    assert counts == {"launches": 3, "copies_in": 2, "copies_out": 1, "fft_plans": 1} and spent["waits"] >= 1
    assert spent["by_kernel"]["probe"][2] == 2 * KEYS.nbytes and spent["by_kernel"]["cuFFT"][2] == 4 * x.nbytes


def test_the_stand_in_does_not_change_what_auto_means(stand_in):
    assert (select_backend("auto") is gpufp.device.CPU) != hooks.driver.is_visible


def test_importing_cuml_leaves_the_allocator(stand_in, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("cuml")]:
        monkeypatch.delitem(sys.modules, name)
    allocator = stand_in.cuda.get_allocator()
    assert select_backend("cuda").estimators("cluster").__name__ == "cuml.cluster"
    assert stand_in.cuda.get_allocator() == allocator
