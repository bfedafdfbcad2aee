"""gpufp simulate: a test capture whose emitters are known."""

from typing import Annotated

from typer import Option

from gpufp.cli.options import Overwrite
from gpufp.cli.progress import progress_bar, say
from gpufp.errors import UsageError


def simulate(
    output: Annotated[
        str, Option("--output", "-o", metavar="NAME", help="Writes NAME.sigmf-data and NAME.sigmf-meta.")
    ],
    waveform: Annotated[str, Option(metavar="iridium|qpsk|transient", help="What the emitters send.")] = "iridium",
    emitters: Annotated[int, Option(metavar="N", help="How many. One more keeps the others and adds a stranger.")] = 4,
    spread: Annotated[float, Option(metavar="X", help="How much they differ. 0 makes them identical.")] = 1.0,
    bursts: Annotated[int | None, Option(metavar="N", help="Bursts from each emitter.  [default: 50]")] = None,
    samples: Annotated[float | None, Option(metavar="N", help="The length instead, such as 1e9.")] = None,
    snr: Annotated[float, Option(metavar="DB", help="Burst power over noise power in the whole band.")] = 20.0,
    alpha: Annotated[float, Option(metavar="1..2", help="Noise is Gaussian at 2, impulsive below.")] = 2.0,
    multipath: Annotated[float, Option(metavar="X", help="Amplitude of the echoes, such as 0.3.")] = 0.0,
    sea: Annotated[float, Option(metavar="0..1", help="Amplitude of the sea's reflection, which fades.")] = 0.0,
    doppler: Annotated[float, Option(metavar="HZ", help="The largest Doppler shift.")] = 0.0,
    sample_rate: Annotated[float, Option(metavar="HZ", help="Samples a second.")] = 250e3,
    symbol_rate: Annotated[float, Option(metavar="HZ", help="Symbols a second.")] = 25e3,
    center_frequency: Annotated[float, Option(metavar="HZ", help="Recorded in the metadata.")] = 1622e6,
    carriers: Annotated[int, Option(metavar="N", help="Neighbouring radio channels to hop between.")] = 1,
    overlap: Annotated[bool, Option("--overlap", help="Use all the carriers at once.")] = False,
    duty: Annotated[float, Option(metavar="SHARE", help="How much of the time bursts fill.")] = 0.3,
    dtype: Annotated[str, Option(metavar="TYPE", help="Sample type, such as cf32, cs16, cu8 or rf32.")] = "cf32",
    annotate: Annotated[bool, Option(help="Mark and label each burst in the metadata.")] = True,
    seed: Annotated[int, Option(metavar="N", help="Changes payloads, timing, channels and noise.")] = 0,
    emitter_seed: Annotated[int, Option(metavar="N", help="Changes the emitters themselves.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a test capture, as annotated SigMF.

    \b
    Example: four emitters, then the same four with a stranger, in stronger noise
      gpufp simulate -o known
      gpufp simulate -o later --emitters 5 --snr 10 --seed 1
    """
    from gpufp.simulate import Channel, make_emitters, write_capture
    from gpufp.simulate.checks import check_between

    if bursts is not None and samples is not None:
        raise UsageError("--bursts and --samples both set the length; give one of them")
    if samples is not None and not samples.is_integer():
        raise UsageError(f"--samples is {samples}; give a whole number, such as 1e6")
    check_between("--symbol-rate", symbol_rate, 1, 1e12)
    check_between("--doppler", doppler, 0, 1e12)
    channel = Channel(snr_db=snr, alpha=alpha, multipath=multipath, sea=sea, doppler=doppler / symbol_rate)
    with progress_bar("simulating") as progress:
        written = write_capture(
            output,
            make_emitters(emitters, spread=spread, seed=emitter_seed),
            bursts=50 if bursts is None else bursts,
            samples=None if samples is None else int(samples),
            waveform=waveform.lower(),
            channel=channel,
            sample_rate=sample_rate,
            symbol_rate=symbol_rate,
            center_frequency=center_frequency,
            carriers=carriers,
            overlap=overlap,
            duty=duty,
            dtype=dtype,
            annotate=annotate,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    say(f"wrote {written.bursts:,} bursts in {written.samples:,} samples to {written.data} and {written.meta.name}")
