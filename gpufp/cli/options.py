"""Options that several commands share."""

from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

Inputs = Annotated[list[str], Argument(metavar="INPUT...", help="Files, folders or patterns.", show_default=False)]
Device = Annotated[str, Option(metavar="auto|cuda|cpu", help="Where to compute. cuda never falls back to the CPU.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing result.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Also write a report, as one page.")]

Dtype = Annotated[str | None, Option(metavar="TYPE", help="Sample type of raw files, such as cu8, cs8, cs16 or cf32.")]
SampleRate = Annotated[float | None, Option(metavar="HZ", help="Samples a second. Beats what the file says.")]
CenterFrequency = Annotated[float | None, Option(metavar="HZ", help="Centre frequency. Beats what the file says.")]
Ppm = Annotated[float | None, Option(metavar="X", help="The receiver's known error, as for rtl_sdr -p.")]
Channel = Annotated[int | None, Option(metavar="N", help="Which channel of a file that has several, from 0.")]
Variable = Annotated[str | None, Option(metavar="NAME", help="Which array of a NumPy, MATLAB or HDF5 file.")]
Layout = Annotated[
    str | None,
    Option(
        metavar="AXES", help="What the rows and columns of an array or text hold, such as samples,iq or bursts,samples."
    ),
]
SwapIq = Annotated[bool, Option("--swap-iq", help="The file stores Q before I.")]

# Groups of options that a command passes on as keywords. None leaves the choice to the function that takes them.
READING = {
    "labels": Annotated[
        Path | None, Option(metavar="FILE.csv", help="Labels, in columns file,label[,start,length,group].")
    ],
    "ppm": Ppm,
    "dtype": Dtype,
    "sample_rate": SampleRate,
    "center_frequency": CenterFrequency,
    "channel": Channel,
    "variable": Variable,
    "swap_iq": SwapIq,
    "layout": Layout,
}
DETECTION = {
    "gap": Annotated[
        int | None, Option(metavar="N", help="Join all that is this few samples apart.  [default: the signals decide]")
    ],
    "min_snr_db": Annotated[float | None, Option(metavar="DB", help="Leave out weaker bursts.")],
    "longest": Annotated[int | None, Option(metavar="N", help="The longest burst, in samples.")],
    "detection_bins": Annotated[int | None, Option(metavar="N", help="Frequency bins of the burst detector.")],
}
CUTTING = {
    "cut": Annotated[
        str | None,
        Option(metavar="auto|bursts|fixed|annotations", help="Which spans become rows.  [default: auto]"),
    ],
    "segment": Annotated[int | None, Option(metavar="N", help="Samples taken from each burst.  [default: to suit]")],
    "decimate": Annotated[
        int | None, Option(metavar="N", help="Decimation of narrow bursts; 1 turns it off.  [default: to suit them]")
    ],
    **DETECTION,
}
FEATURES = {
    "ignore": Annotated[str | None, Option(metavar="carrier", help="Remove carrier offset, for emitters that move.")],
    "times": Annotated[int | None, Option(metavar="N", help="Instants in the SPWVD.  [default: 128]")],
    "bins": Annotated[int | None, Option(metavar="N", help="Frequencies in the SPWVD.  [default: 128]")],
    "clusters": Annotated[int | None, Option(metavar="N", help="k-means clusters for denoising.  [default: 2]")],
    "order": Annotated[float | None, Option(metavar="X", help="FLOC order; 1 turns it off.  [default: 0.5]")],
    "nfft": Annotated[int | None, Option(metavar="N", help="Frame length of the bispectrum.  [default: 128]")],
    "estimator": Annotated[str | None, Option(metavar="direct|power", help="Of the bispectrum.  [default: direct]")],
    "smoothing": Annotated[int | None, Option(metavar="K", help="Reach of the bispectrum's smoothing.  [default: 0]")],
    "engine": Annotated[str | None, Option(metavar="fused|library", help="Our kernels, or cuML and cuSOLVER.")],
}
MODEL = {
    "features": Annotated[str | None, Option(metavar="NAMES", help="Feature families.  [default: all that help]")],
    "method": Annotated[str | None, Option(metavar="auto|transient", help="transient is the published PCA method.")],
    "classifier": Annotated[
        str | None, Option(metavar="auto|xgboost", help="xgboost puts the features through XGBoost.  [default: auto]")
    ],
    "equalise": Annotated[bool, Option("--equalise", help="Undo each burst's echoes first.")],
    "max_bursts": Annotated[int | None, Option(metavar="N", help="The most of each emitter.  [default: 2000]")],
    **FEATURES,
}
RUNNING = {
    "workers": Annotated[int | None, Option(metavar="N", help="Start a local Dask cluster, a worker for each GPU.")],
    "scheduler": Annotated[str | None, Option(metavar="ADDRESS", help="Join a Dask cluster.")],
    "chunk": Annotated[int | None, Option(metavar="N", help="Samples searched in one task.  [default: to suit]")],
    "batch": Annotated[int | None, Option(metavar="N", help="Rows computed in one task.  [default: to suit]")],
}
TableOutput = Annotated[
    Path,
    Option("--output", "-o", metavar="OUT", help="CSV if it ends in .csv, otherwise Parquet.", show_default=False),
]
Follow = Annotated[bool, Option("--follow", help="Keep reading files and folders as they grow, until Ctrl-C.")]
Annotations = Annotated[Path | None, Option(metavar="FOLDER", help="Also write the rows there, as SigMF annotations.")]

Command = TypeVar("Command", bound=Callable[..., None])


def with_options(*groups: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Shows Typer these options in place of a command's `**options`."""

    def extend(command: Command) -> Command:
        own = [each for each in signature(command).parameters.values() if each.kind != Parameter.VAR_KEYWORD]
        shared = {name: kind for group in groups for name, kind in group.items()}
        own += [
            Parameter(name, Parameter.KEYWORD_ONLY, default=False if kind.__origin__ is bool else None, annotation=kind)
            for name, kind in shared.items()
        ]
        command.__signature__ = Signature(own)  # type: ignore[attr-defined]
        command.__annotations__ |= shared
        return command

    return extend
