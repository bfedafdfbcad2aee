import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

import gpufp
import gpufp.batching
from gpufp.batching import in_threads, map_batches
from gpufp.device import select_backend
from gpufp.errors import DeviceError


@given(st.integers(0, 40), st.integers(1, 50))
def test_any_batch_size_gives_every_row_in_order(backend, count, size):
    rows = np.arange(3.0 * count).reshape(count, 3)
    row_bytes = backend.batch_bytes() // size
    doubled, sums = map_batches(lambda b: (2 * b, b.sum(axis=1)), rows, backend, row_bytes=row_bytes, host=True)
    assert np.array_equal(doubled, 2 * rows) and np.array_equal(sums, rows.sum(1))


def test_running_out_of_memory_shrinks_the_batch(cuda):
    def work(batch):
        if len(batch) > 3:
            raise MemoryError
        return (batch + 1,)

    (found,) = map_batches(work, np.arange(50), select_backend(cuda), row_bytes=1, host=True)
    assert np.array_equal(found, np.arange(1, 51))


def test_no_memory_for_one_row_is_a_clear_error(cuda):
    def work(batch):
        raise MemoryError

    with pytest.raises(DeviceError, match="too little free memory"):
        map_batches(work, np.arange(50), select_backend(cuda), row_bytes=1)


def test_threads_do_not_start_threads():
    def inner_threads(_):
        return set(in_threads(lambda _: threading.get_ident(), range(4), 2)) == {threading.get_ident()}

    assert all(in_threads(inner_threads, range(4), 2))


def test_blas_gets_its_threads_back():
    before = [pool["num_threads"] for pool in threadpool_info()]
    assert list(in_threads(abs, [-1, -2], 2)) == [1, 2]
    assert [pool["num_threads"] for pool in threadpool_info()] == before


NO_ROWS = {
    "spwvd": lambda x, device: gpufp.spwvd(x, 4, 16, device=device),
    "bispectrum": lambda x, device: gpufp.bispectrum(x, nfft=16, device=device),
    "denoise": lambda x, device: gpufp.denoise(x.real.reshape(-1, 16, 16), device=device),
    "entropies": lambda x, device: gpufp.entropies(x, times=8, bins=16, nfft=16, device=device),
    "envelope": lambda x, device: gpufp.envelope(x, device=device),
}


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("name", NO_ROWS)
def test_no_rows_give_no_rows_of_the_usual_shape(device, name, dtype):
    x = np.random.default_rng(0).normal(size=(2, 256)).astype(dtype)
    some, none = NO_ROWS[name](x, device), NO_ROWS[name](x[:0], device)
    assert (none.shape, none.dtype) == ((0, *some.shape[1:]), some.dtype)


def test_large_host_input_is_copied_on_several_streams_and_keeps_its_order(cuda, monkeypatch):
    monkeypatch.setattr(gpufp.batching, "_FED_BYTES", 1000)
    backend, streams = select_backend(cuda), []
    rows = np.arange(3000, dtype=np.float32).reshape(300, 10)[::-1]

    def work(batch):
        streams.append(backend.xp.cuda.get_current_stream().ptr)
        return (batch * 2,)

    (doubled,) = map_batches(work, rows, backend, row_bytes=80, host=True)
    assert np.array_equal(doubled, 2 * rows)
    assert len(streams) == 19 and 0 not in streams
