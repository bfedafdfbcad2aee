"""Writes a simulated scene as an annotated SigMF recording."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpufp.batching import in_threads
from gpufp.captures import Annotation, SampleType, parse_type, write_sigmf_meta
from gpufp.captures.sigmf import DATA, META
from gpufp.device import cpu_count
from gpufp.errors import FileError, check_whole
from gpufp.simulate.channels import Channel
from gpufp.simulate.checks import check_between
from gpufp.simulate.emitters import Emitter, as_emitters
from gpufp.simulate.scene import Plan, Scene
from gpufp.simulate.waveforms import IRIDIUM_BANDWIDTH, IRIDIUM_CENTER, IRIDIUM_SYMBOL_RATE
from gpufp.storage import atomic_write

_SAMPLES_IN_FLIGHT = 1 << 23


class Recording(NamedTuple):
    meta: Path
    data: Path
    samples: int
    bursts: int


def write_capture(
    path: str | os.PathLike[str],
    emitters: int | Sequence[Emitter] = 4,
    *,
    bursts: int = 50,
    samples: int | None = None,
    waveform: str = "iridium",
    channel: Channel | None = None,
    sample_rate: float = 250_000.0,
    symbol_rate: float = IRIDIUM_SYMBOL_RATE,
    center_frequency: float = IRIDIUM_CENTER,
    carriers: int = 1,
    overlap: bool = False,
    duty: float = 0.3,
    dtype: str = "cf32",
    annotate: bool = True,
    seed: int = 0,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Recording:
    """Write `bursts` bursts from each emitter, or as many as fit in `samples`, to `path`.sigmf-data and -meta.

    Each burst takes one of `carriers` neighbouring radio channels at random; with `overlap` they are all in use at
    once. `duty` is the share of the time that bursts fill. `seed` changes everything but the emitters. `progress`
    receives the samples written and their total.

    >>> known = make_emitters(4)  # doctest: +SKIP
    >>> write_capture("train", known).bursts  # doctest: +SKIP
    200
    >>> write_capture("later", make_emitters(5), seed=1).meta  # the same four, and a stranger  # doctest: +SKIP
    PosixPath('later.sigmf-meta')
    """
    emitters, channel, sample_type = as_emitters(emitters), channel or Channel(), parse_type(dtype)
    check_between("sample_rate", sample_rate, 1, 1e12)
    check_between("symbol_rate", symbol_rate, 1, 1e12)
    check_between("center_frequency", center_frequency, 0, 1e12)
    scene = Scene(
        emitters,
        channel,
        waveform=waveform,
        samples_per_symbol=sample_rate / symbol_rate,
        carriers=carriers,
        overlap=overlap,
        duty=duty,
        real=not sample_type.is_complex,
        seed=seed,
    )
    most_bursts = None
    if samples is None:
        check_whole("bursts", bursts, 1, 1 << 32)
        most_bursts = bursts * len(emitters)
        samples = -(-most_bursts // scene.bursts_a_slot) * scene.slot
    check_whole("samples", samples, 1, 1 << 50)
    total, blocks = int(samples), range(-(-samples // scene.block_samples))
    meta, data = _free_paths(path, overwrite)

    def encoded(block: int) -> tuple[np.ndarray, int]:
        plan = scene.plan(block, total, most_bursts)
        rendered = scene.render(block, plan)[: total - block * scene.block_samples]
        return _encode(rendered, scene.peak, sample_type), len(plan.starts)

    written_bursts = 0
    with atomic_write(data) as temporary, temporary.open("wb") as file:
        _check_room(data, total * sample_type.sample_bytes)
        threads = min(cpu_count(), _SAMPLES_IN_FLIGHT // scene.block_samples)
        for values, count in in_threads(encoded, blocks, threads):
            file.write(values.data)
            written_bursts += count
            if progress:
                progress(file.tell() // sample_type.sample_bytes, total)

    # Planning again is cheaper than keeping every block's plan.
    plans = (scene.plan(block, total, most_bursts) for block in blocks if annotate)
    write_sigmf_meta(
        meta,
        dtype=dtype,
        sample_rate=sample_rate,
        center_frequency=center_frequency,
        annotations=(each for plan in plans for each in _annotations(scene, plan, sample_rate, symbol_rate)),
        description=f"Simulated {waveform} bursts from {len(emitters)} emitter(s)",
        extra={"seed": int(seed), "symbol_rate": symbol_rate} | asdict(channel),
    )
    return Recording(meta, data, total, written_bursts)


def _free_paths(path: str | os.PathLike[str], overwrite: bool) -> tuple[Path, Path]:
    given = os.fspath(path)
    stem = given.removesuffix(META).removesuffix(DATA).removesuffix(".sigmf")
    if not Path(stem).name or stem.endswith(("/", os.sep, "..")):
        raise FileError(given, "names a folder. Give the recording a name in it, such as captures/first")
    paths = Path(stem + META), Path(stem + DATA)
    for each in paths:
        if os.path.isdir(each):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
            raise FileError(each, "is a folder. Choose another name")
        if os.path.lexists(each) and not overwrite:
            raise FileError(each, "already exists. Choose another name, or pass --overwrite (overwrite=True)")
    return paths


def _check_room(path: Path, size: int) -> None:
    free = shutil.disk_usage(path.parent).free
    if size > free:
        raise FileError(
            path, f"would take {size / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free. Ask for fewer samples"
        )


def _encode(samples: np.ndarray, peak: float, sample_type: SampleType) -> np.ndarray:
    """Values with `peak` at full scale. Integers round, and clip as a receiver's would."""
    stored, values = sample_type.stored, samples.view(np.float32)
    if stored.kind == "f":
        return (values / np.float32(peak)).astype(stored, copy=False)
    half_scale = 2 ** (8 * stored.itemsize - 1)
    values = np.multiply(values, half_scale / peak, dtype=np.float32 if stored.itemsize < 4 else np.float64)
    np.rint(values, out=values).clip(-half_scale, half_scale - 1, out=values)
    if stored.kind == "u":
        values += half_scale
    return values.astype(stored)


def _annotations(scene: Scene, plan: Plan, sample_rate: float, symbol_rate: float) -> Iterator[Annotation]:
    """The band is the radio channel's, moved by Doppler. The emitter's own offset is no part of it."""
    half_width = IRIDIUM_BANDWIDTH * symbol_rate / 2
    for start, length, sender, center in zip(*(column.tolist() for column in plan), strict=True):
        middle = center * sample_rate + scene.links[sender].shift * symbol_rate
        yield Annotation(start, length, scene.emitters[sender].name, low=middle - half_width, high=middle + half_width)
