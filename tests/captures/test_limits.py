"""Files that claim to be huge or endless are settled in a process with a cap on its memory and CPU time."""

import bz2
import io
import json
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib

import numpy as np
import pytest

from tests.captures.files import blue, chunk, fmt_chunk, gnu_radio_header, iq_tar, riff, signal, write, write_sigmf

CAPPED = """
import json, resource, sys, warnings
from gpufp.captures import open_capture
from gpufp.errors import FileError

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (256 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
warnings.simplefilter("ignore")
outcomes = {}
for name in sys.argv[1:]:
    try:
        capture = open_capture(name)
        outcomes[name] = f"read {len(capture[-1000:])} of {len(capture)}"
    except FileError as failure:
        outcomes[name] = failure.problem
print(json.dumps(outcomes))
"""


def sparse(name, start, size):
    with write(name, start).open("r+b") as file:
        file.truncate(size)
    return name


def npy_header(shape):
    np.lib.format.write_array_header_1_0(
        stream := io.BytesIO(), {"descr": "<c8", "fortran_order": False, "shape": shape}
    )
    return stream.getvalue()


def matlab(name, element):
    packed = zlib.compress(element)
    return write(name, b"MATLAB 5.0".ljust(124) + b"\x00\x01IM" + struct.pack("<II", 15, len(packed)) + packed)


def nested_structs(depth):
    element = struct.pack("<II", 14, 0)
    for _ in range(depth):
        heading = struct.pack("<IIIIIIiiHH4sHHiHH4s", 6, 8, 2, 0, 5, 8, 1, 1, 1, 1, b"s", 5, 4, 4, 1, 4, b"f")
        element = struct.pack("<II", 14, len(heading + element)) + heading + element
    return element


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_under_a_cap_on_memory_and_time():
    with zipfile.ZipFile("claims.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", npy_header((10**12,)))
    huge, claims = 10**11, tarfile.TarInfo("x")
    claims.size = huge
    expected = {
        sparse("huge.cs16", b"", huge): f"read 1000 of {huge // 4}",
        sparse("huge.wav", riff(fmt_chunk(), chunk(b"data", b"", huge % 2**32)), huge + 44): f"1000 of {huge // 4}",
        sparse("rows.npy", npy_header((huge // 800, 100)), huge + 128): f"read 1000 of {huge // 8}",
        sparse("unfinished.tmp", blue(signal(0), b"CF", kind=2000, row_length=1), huge + 512): f"1000 of {huge // 8}",
        sparse("zeros.wav", riff(fmt_chunk()), huge): "no data chunk",
        sparse("zeros.sigmf", b"", huge): "holds no .sigmf-meta",
        sparse("huge.sigmf-meta", b"{", huge): "limit of 256 MiB",
        sparse("huge.csv", b"1,2\n" * 2000, huge): "limit of 4 GiB",
        write("deep.sigmf-meta", "[" * 3_000_000): "limit of 64 levels",
        write("wide.sigmf-meta", "[" + "[]," * 5_000_000): "limit of 4,000,000 objects",
        write_sigmf("channels", signal(), num_channels=2**40): "from 1 to 65,536",
        write("claims.npy", npy_header((10**15,)) + signal(5).tobytes()): "read 5 of 5",
        "claims.npz": "smaller than its header",
        matlab("deep.mat", nested_structs(500)): "limit of 32",
        write("wide.csv", "1," * 3_000_000): "limit of 4,194,304 characters",
        write("tags.wv", b"{TYPE: SMU-WV}" + b"{A:1}" * 100_001): "limit of 100,000 tags",
        sparse("huge.wv", b"{TYPE: SMU-WV}{WAVEFORM-%d:#" % (huge + 1), huge + 40): f"1000 of {huge // 4}",
        sparse("open.wv", b"{TYPE: SMU-WV}{COMMENT:", huge): "no WAVEFORM tag",
        write("bomb.coco", bz2.compress(claims.tobuf(tarfile.GNU_FORMAT) + bytes(9999))): "limit of 4 GiB",
        write("laughs.iq.tar", iq_tar(np.zeros(2, "f4"), 1, prologue='<!DOCTYPE a [<!ENTITY b "c">]>')): "entities",
        write("deep.dat", gnu_radio_header(0)[:18] + b"\x07" * 5000): "limit of 32",
        sparse("long.dat", gnu_radio_header(0, strt=np.uint64(huge)), 2 * huge): "limit of 1 MiB",
        write("line.csv", "1,2\n" * 300_000 + "1" * 2_000_000): "limit of 65,536 characters",
    }
    command = [sys.executable, "-c", CAPPED, *map(str, expected)]
    outcomes = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    for name, outcome in expected.items():
        assert outcome in outcomes[str(name)], name
