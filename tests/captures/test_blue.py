import numpy as np
import pytest

from gpufp.captures import open_capture
from gpufp.errors import FileError, GpufpWarning
from tests.captures.files import blue, quantised, signal, write


@pytest.mark.parametrize("order", ["_le", "_be"])
@pytest.mark.parametrize(
    ("code", "name"),
    [(b"CB", "ci8"), (b"CI", "ci16"), (b"SI", "ri16"), (b"CL", "ci32"), (b"CF", "cf32"), (b"SD", "rf64")],
)
def test_types_and_byte_orders(code, name, order):
    data = blue(quantised(signal(), name + order), code, order="<" if order == "_le" else ">", center=915e6)
    capture = open_capture(write("a.tmp", data))
    np.testing.assert_allclose(capture[:], signal() if name[0] == "c" else signal().real, atol=2**-7)
    assert (capture.sample_rate, capture.center_frequency) == (1e6, 915e6)


def test_64_bit_integers_keep_their_values():
    assert open_capture(write("a.tmp", blue(np.array([3, -4], "<i8"), b"CX")))[:].tolist() == [3 - 4j]


def test_type_2000_has_a_burst_a_frame():
    capture = open_capture(write("a.prm", blue(signal(), b"CF", kind=2000, row_length=200)))
    assert capture.pieces.are_rows and capture.pieces.stops.tolist() == [200, 400, 600]


def test_a_detached_header():
    write("a.det", signal())
    capture = open_capture(write("a.tmp", blue(signal(), b"CF", detached=True)))
    assert capture[:].tolist() == signal().tolist() and len(capture.files) == 2


def test_cut_short():
    with pytest.warns(GpufpWarning, match="cut short"):
        assert open_capture(write("a.tmp", blue(signal(), b"CF")[:-80]))[:].tolist() == signal()[:-10].tolist()


@pytest.mark.parametrize(("code", "kind"), [(b"CF", 3000), (b"VF", 1000), (b"SP", 1000)])
def test_other_layouts_are_refused(code, kind):
    with pytest.raises(FileError, match=f"type {kind}, format '{code.decode()}'"):
        open_capture(write("a.tmp", blue(signal(), code, kind=kind)))
