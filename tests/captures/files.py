"""Writes captures from each format's specification or with its own library, never with gpufp."""

import io
import json
import struct
import tarfile
import zlib
from pathlib import Path

import numpy as np

SIGMF_TYPES = [
    form + base + order
    for form in "cr"
    for base in ("f32", "f64", "i32", "i16", "u32", "u16", "i8", "u8")
    for order in ([""] if base.endswith("8") else ["_le", "_be"])
]


def signal(samples=600, seed=0):
    """A chirp in noise, within full scale."""
    random, time = np.random.default_rng(seed), np.arange(samples)
    noise = random.normal(size=samples) + 1j * random.normal(size=samples)
    return (0.6 * np.exp(1j * np.pi * (0.3 * time**2 / max(samples, 1) - 0.2 * time)) + 0.05 * noise).astype("c8")


def pairs(samples):
    return np.stack([samples.real, samples.imag], axis=-1)


def quantised(samples, name):
    """The values that a recorder of this SigMF type stores."""
    base, _, order = name[1:].partition("_")
    dtype = np.dtype(f"{'>' if order == 'be' else '<'}{base[0]}{int(base[1:]) // 8}")
    values = (pairs(samples) if name[0] == "c" else samples.real).astype(np.float64)
    if dtype.kind != "f":
        half = 2 ** (8 * dtype.itemsize - 1)
        values = np.round(values * half) + half * (dtype.kind == "u")
    return values.astype(dtype)


def write(name, data):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data if isinstance(data, bytes) else data.tobytes())
    return path


def core(**fields):
    return {f"core:{key}": value for key, value in fields.items()}


def write_sigmf(stem, data, datatype="cf32_le", captures=({"core:sample_start": 0},), annotations=(), **fields):
    write(Path(stem).with_name(fields["dataset"]) if "dataset" in fields else f"{stem}.sigmf-data", data)
    header = core(datatype=datatype, version="1.2.0", **fields)
    return write(f"{stem}.sigmf-meta", json.dumps({"global": header, "captures": captures, "annotations": annotations}))


def write_archive(name, recordings):
    with tarfile.open(write(name, b""), "w", format=tarfile.PAX_FORMAT) as archive:
        for stem, samples in recordings.items():
            meta = write_sigmf(f".staging/{stem}", samples, sample_rate=1e6)
            for path in (meta, meta.with_suffix(".sigmf-data")):
                archive.add(path, f"{stem}/{path.name}", filter=lambda info: info.replace(mtime=0, deep=False))
    return Path(name)


def chunk(name, body, size=None):
    return name + struct.pack("<I", len(body) if size is None else size) + body + bytes(len(body) % 2)


def fmt_chunk(channels=2, bits=16, tag=1, rate=48000):
    frame = channels * bits // 8
    return chunk(b"fmt ", struct.pack("<HHIIHH", tag, channels, rate, rate * frame, frame, bits))


def riff(*chunks, size=None, magic=b"RIFF"):
    return chunk(magic, b"WAVE" + b"".join(chunks), size)


def kiwi_wav(values, frames=128):
    blocks = (values[start : start + frames].tobytes() for start in range(0, len(values), frames))
    return riff(fmt_chunk(), *(chunk(b"kiwi", bytes(10)) + chunk(b"data", block) for block in blocks))


def blue(values, code, *, kind=1000, order="<", interval=1e-6, row_length=0, center=None, detached=False):
    data, representation = values.tobytes(), b"EEEI" if order == "<" else b"IEEE"
    keywords = b"" if center is None else struct.pack(order + "ihBcd8s", 24, 16, 7, b"D", center, b"RF_FREQ")
    body = b"" if detached else data + bytes(-len(data) % 512 if keywords else 0)
    header = bytearray(512)
    where = 1 + len(body) // 512, len(keywords), 0 if detached else 512, len(data)
    struct.pack_into(
        order + "4s4s4si8xiiddi2s", header, 0, b"BLUE", *[representation] * 2, detached, *where, kind, code
    )
    struct.pack_into(order + "ddii", header, 256, 0, interval, 1, row_length)
    return bytes(header) + body + keywords


def write_v73(name, **variables):
    """As MATLAB writes `-v7.3`: transposed, behind a 512-byte heading."""
    import h5py

    def store(group, key, value):
        if isinstance(value, list) and isinstance(value[0], np.ndarray):
            value = [cell[:, None] if cell.ndim == 1 else cell for cell in value]
        if isinstance(value, list):
            cells = [store(file.require_group("#refs#"), f"{key}{n}", cell).ref for n, cell in enumerate(value)]
            value, matlab_class = np.array([cells], h5py.ref_dtype).T, "cell"
        elif isinstance(value, str):
            value, matlab_class = np.frombuffer(value.encode("utf-16-le"), "<u2")[None], "char"
        else:
            value, matlab_class = np.atleast_2d(value), "double"
        stored = np.ascontiguousarray(value.T)
        if stored.dtype.kind == "c":
            stored = stored.view([("real", stored.real.dtype), ("imag", stored.real.dtype)])
        dataset = group.create_dataset(key, data=stored)
        dataset.attrs["MATLAB_class"] = np.bytes_(matlab_class)
        return dataset

    with h5py.File(name, "w", userblock_size=512) as file:
        for key, value in variables.items():
            store(file, key, value)
    with Path(name).open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return Path(name)


def tar(members, compression=""):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


def iq_tar(values, samples, form="complex", channels=1, prologue=""):
    xml = (
        f'<?xml version="1.0"?>{prologue}<RS_IQ_TAR_FileFormat><Samples>{samples}</Samples><Clock unit="Hz">1e6</Clock>'
        f"<Format>{form}</Format><DataType>{values.dtype}</DataType><NumberOfChannels>{channels}</NumberOfChannels>"
        "<DataFilename>d</DataFilename><UserData><RohdeSchwarz><SpectrumAnalyzer><CenterFrequency>5.8e9"
        "</CenterFrequency></SpectrumAnalyzer></RohdeSchwarz></UserData></RS_IQ_TAR_FileFormat>"
    )
    return tar({"a.xml": xml.encode(), "d": values.tobytes(), "view.xslt": b"<x/>"})


def waveform(values, tags=b"", name=b"WAVEFORM"):
    data = values.tobytes()
    return b"{TYPE: SMU-WV,0}{CLOCK: 1e6}%s{EMPTYTAG-5:#}{ }}{%s-%d:#%s}" % (tags, name, len(data) + 1, data)


def sdriq(values, bits=16, stamp=1_700_000_000_250):
    header = struct.pack("<IQQII", 10**6, 5_800_000_000, stamp, bits, 0)
    return header + struct.pack("<I", zlib.crc32(header)) + values.tobytes()


def pmt(value, dict_tag=b"\x09"):
    """As GNU Radio serialises it. Before version 3.9 a dictionary's tag was that of a pair."""
    if isinstance(value, dict):
        return b"".join(dict_tag + b"\x07" + pmt(key) + pmt(item) for key, item in value.items()) + b"\x06"
    if isinstance(value, str):
        return struct.pack(">BH", 2, len(value)) + value.encode()
    if isinstance(value, bytes):
        return struct.pack(">BBIBx", 10, 0, len(value), 1) + value
    if isinstance(value, tuple):
        return struct.pack(">BI", 12, len(value)) + b"".join(map(pmt, value))
    layouts = {int: (">Bi", 3), float: (">Bd", 4), np.uint64: (">BQ", 11)}
    return bytes([not value]) if isinstance(value, bool) else struct.pack(*layouts[type(value)], value)


def gnu_radio_header(data_bytes, time=0.0, extras=None, dict_tag=b"\x09", **changes):
    extra = pmt(extras or {}, dict_tag)
    fields = {"strt": np.uint64(149 + len(extra)), "bytes": np.uint64(data_bytes), "cplx": True, "type": 5, "size": 8}
    fields |= {"rx_time": (np.uint64(1_700_000_000), time), "rx_rate": 1e6, "version": 0}
    return pmt(fields | changes, dict_tag) + extra


def write_digital_rf(name, values, index, **storage):
    """`index` has a row for each block: its time in samples at 1 kS/s from Unix time 1.7e9, and its place."""
    import h5py

    with h5py.File(write(name, b""), "w") as file:
        data = file.create_dataset("rf_data", data=values, **storage)
        data.attrs.update(sample_rate_numerator=3000, sample_rate_denominator=3)
        file["rf_data_index"] = np.array(index, np.uint64) + np.array([1_700_000_000_000, 0], np.uint64)
    return Path(name)


def write_every_format(samples):
    """Each file in the working folder that holds the samples, with the size of its quantisation step."""
    import h5py
    import scipy.io

    shorts, fine = quantised(samples, "ci16_le"), 2**-23
    packed = quantised(samples, "ci32_le").view(np.uint8).reshape(-1, 4)[:, 1:]
    np.save("complex.npy", samples)
    np.save("planar.npy", np.asfortranarray(shorts))
    np.savez("stored.npz", iq=samples, fs=1e6)
    np.savez_compressed("packed.npz", iq=samples, fs=1e6)
    scipy.io.savemat("v6.mat", {"iq": samples, "setup": {"fs": 1e6, "note": "bench"}})
    scipy.io.savemat("v7.mat", {"iq": samples, "fs": 1e6}, do_compression=True)
    with h5py.File("plain.h5", "w") as plain, h5py.File("chunked.h5", "w") as chunked:
        plain.create_dataset("run/iq", data=samples).attrs["sample_rate"] = 1e6
        chunked.create_dataset("iq", data=shorts, chunks=(64, 2), compression="gzip")
    rows = "".join(f"{n * 1e-6:.6e},{each.real:.7f},{each.imag:.7f}\n" for n, each in enumerate(samples))
    cells = np.empty((1, 2), object)
    cells[0, :] = samples[:70, None], samples[70:, None]
    scipy.io.savemat("cells.mat", {"packets": cells})
    halves = samples[:100].tobytes(), samples[100:].tobytes()
    headers = [gnu_radio_header(len(half), 1e-4 * n, {"rx_freq": 1e8}) for n, half in enumerate(halves)]
    write("detached.dat", samples)
    libraries = ("complex.npy", "stored.npz", "packed.npz", "v6.mat", "v7.mat", "plain.h5", "cells.mat")
    return {Path(name): fine for name in libraries} | {
        Path("planar.npy"): 2**-15,
        Path("chunked.h5"): 2**-15,
        write("a.cf32", samples): fine,
        write("a.cs16", shorts): 2**-15,
        write("a.cs8", quantised(samples, "ci8")): 2**-7,
        write("a.cu8", quantised(samples, "cu8")): 2**-7,
        write_sigmf(
            "pair",
            quantised(samples, "ci32_be"),
            "ci32_be",
            [core(sample_start=0, frequency=1e8, header_bytes=0, global_index=5)],
            [core(sample_start=10, sample_count=20, label="a", freq_lower_edge=1e8, freq_upper_edge=1.001e8)],
            sample_rate=1e6,
            num_channels=1,
        ): fine,
        write_archive("one.sigmf", {"one": samples}): fine,
        write("16.wav", riff(fmt_chunk(), chunk(b"auxi", bytes(64)), chunk(b"data", shorts.tobytes()))): 2**-15,
        write("24.wav", riff(fmt_chunk(bits=24), chunk(b"data", packed.tobytes()))): 2 * fine,
        write("kiwi.wav", kiwi_wav(shorts)): 2**-15,
        write("midas.tmp", blue(samples, b"CF", center=1e8)): fine,
        write_v73("v73.mat", iq=samples, fs=1e6): fine,
        write("a.iq.tar", iq_tar(pairs(samples), len(samples))): fine,
        write("a.wv", waveform(shorts)): 2**-15,
        write("a.sdriq", sdriq(quantised(samples, "ci32_le") >> 8, 24)): 2 * fine,
        write("a.coco", tar({"tmp/x": samples.tobytes()}, "bz2")): fine,
        write("inline.dat", headers[0] + halves[0] + headers[1] + halves[1]): fine,
        write("detached.dat.hdr", b"".join(headers)): fine,
        write_digital_rf("rf@1700000000.000.h5", samples[:, None], [[0, 0]]): fine,
        write_v73("cells73.mat", packets=[samples[:70], samples[70:]]): fine,
        write("row.csv", ",".join(f"{each:.7f}" for each in samples) + "\n"): fine,
        write("scope.csv", "Model,X\n\nTime (s),I,Q\n" + rows): fine,
    }
