"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Inputs = Annotated[list[str], Argument(metavar="INPUT...", help="Files, folders or patterns.", show_default=False)]
Device = Annotated[str, Option(metavar="auto|cuda|cpu", help="Where to compute. cuda never falls back to the CPU.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing result.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Also write a report, as one page.")]

Dtype = Annotated[str | None, Option(metavar="TYPE", help="Sample type of raw files, such as cu8, cs8, cs16 or cf32.")]
SampleRate = Annotated[float | None, Option(metavar="HZ", help="Samples a second. Beats what the file says.")]
CenterFrequency = Annotated[float | None, Option(metavar="HZ", help="Centre frequency. Beats what the file says.")]
Channel = Annotated[int | None, Option(metavar="N", help="Which channel of a file that has several, from 0.")]
Variable = Annotated[str | None, Option(metavar="NAME", help="Which array of a NumPy, MATLAB or HDF5 file.")]
SwapIq = Annotated[bool, Option("--swap-iq", help="The file stores Q before I.")]
