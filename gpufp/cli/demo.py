"""gpufp demo: the whole job on simulated captures, by the commands that a user would type."""

import shlex
import sys
from contextlib import redirect_stdout
from itertools import count
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Option

from gpufp.cli import options as shared
from gpufp.cli.progress import say
from gpufp.errors import FileError

FOLDER = Path("gpufp-demo")
_KNOWN = 4
# Eight Iridium channels, in impulsive noise and with the sea's fading reflection.
_SCENE = "--sample-rate 500e3 --carriers 8 --duty 0.5 --snr 15 --alpha 1.8 --sea 0.3 --dtype cs16"


class Score(NamedTuple):
    """Against the simulator's truth. A burst that the detector missed is not right."""

    known: int
    known_right: int
    strangers: int
    strangers_right: int
    missed: int
    spurious: int


def demo(
    seed: Annotated[int, Option(metavar="N", min=0, help="Draws other emitters, channels and noise.")] = 0,
    device: shared.Device = "auto",
) -> None:
    """Do the whole job on simulated captures, and write a report.

    It simulates Iridium-like emitters in sea noise, finds their bursts, trains, and identifies a second capture that
    includes a stranger. Files go in ./gpufp-demo/, or in a new folder there if that is in use.

    \b
    Example:
      gpufp demo
    """
    from gpufp.cli import app
    from gpufp.device import select_backend

    select_backend(device)
    folder = _unused_folder()
    for purpose, command in _steps(folder, seed, device):
        print(f"\n# {purpose}\n{command}", flush=True)
        # Standard output keeps to the commands and comments, so that it can be pasted whole.
        with redirect_stdout(sys.stderr):
            app(shlex.split(command)[1:], prog_name="gpufp", standalone_mode=False)

    score = _score(folder / "later.sigmf-meta", folder / "verdicts.csv")
    right, sent = score.known_right + score.strangers_right, score.known + score.strangers
    print(f"\n# {right} of {sent} verdicts are right ({right / sent:.1%}), against the simulator's truth:")
    print(f"#   {score.known_right} of the known emitters' {score.known} bursts have the right name")
    print(f"#   {score.strangers_right} of the stranger's {score.strangers} bursts are called unknown")
    print(f"#   the detector missed {score.missed} of all these, and gave {score.spurious} that match no single burst")
    print(f"# The report is {folder / 'report.html'}")


def _unused_folder() -> Path:
    """An earlier run's files, or anyone else's, are never touched."""
    from gpufp.storage import write_error

    try:
        if FOLDER.exists() and not FOLDER.is_dir():
            raise FileError(FOLDER, "is a file, where the demo wants a folder. Run it somewhere else")
        FOLDER.mkdir(exist_ok=True)
        if not any(FOLDER.iterdir()):
            return FOLDER
        folder = next(path for run in count(2) if not (path := FOLDER / f"run-{run}").exists())
        folder.mkdir()
    except OSError as failure:
        raise write_error(FOLDER, failure) from None
    say(f"{FOLDER} is in use, so this run writes in {folder}")
    return folder


def _steps(folder: Path, seed: int, device: str) -> list[tuple[str, str]]:
    scene = _SCENE + f" --emitter-seed {seed}" * bool(seed) + " --overwrite"
    known, later, model, on = folder / "known", folder / "later", folder / "site.gpufp", f" --device {device}"
    ending = on * (device != "auto") + " --overwrite"
    return [
        (
            f"Simulate {_KNOWN} emitters of one model, hopping over 8 channels in sea noise",
            f"gpufp simulate -o {known}/monday --emitters {_KNOWN} --bursts 40 --seed {3 * seed} {scene}",
        ),
        (
            "Record them again on another day, so that training can tell an emitter from its channel",
            f"gpufp simulate -o {known}/friday --emitters {_KNOWN} --bursts 40 --seed {3 * seed + 1} {scene}",
        ),
        (
            "Find their bursts and learn them, by the names in the captures' annotations",
            f"gpufp train {known} -o {model}{ending}",
        ),
        (
            "Simulate a later capture, with the same emitters and a stranger",
            f"gpufp simulate -o {later} --emitters {_KNOWN + 1} --bursts 30 --seed {3 * seed + 2} {scene}",
        ),
        (
            "Find its bursts and name each one. Its annotations give the truth, which the model never sees",
            f"gpufp identify {model} {later}.sigmf-meta -o {folder}/verdicts.csv --report {folder}/report.html{ending}",
        ),
    ]


def _score(capture: Path, verdicts: Path) -> Score:
    """A burst that was sent is matched with the row that overlaps it most, if that is by half of each."""
    import numpy as np

    from gpufp.captures import open_capture
    from gpufp.models.labels import UNKNOWN
    from gpufp.simulate import make_emitters
    from gpufp.tables.saved import open_table

    rows, known = open_table(verdicts).read(), {emitter.name for emitter in make_emitters(_KNOWN)}
    # An annotation is a row even if the detector saw nothing there, but then it has no SNR.
    rows = rows.filter(rows["snr_db"].is_valid())
    starts, said = rows["start"].to_numpy(), rows["emitter"].to_pylist()
    ends, is_free = starts + rows["length"].to_numpy(), np.ones(len(rows), bool)
    outcomes: dict[bool, list[bool]] = {True: [], False: []}
    for sent in open_capture(capture).annotations:
        overlaps = (np.minimum(ends, sent.start + sent.length) - np.maximum(starts, sent.start)) * is_free
        overlaps[2 * overlaps < ends - starts] = 0
        is_known, verdict = sent.label in known, None
        if overlaps.max(initial=0) >= sent.length / 2:
            is_free[overlaps.argmax()], verdict = False, said[overlaps.argmax()]
        outcomes[is_known].append(verdict == (sent.label if is_known else UNKNOWN))
    named, strangers = outcomes[True], outcomes[False]
    missed = len(named) + len(strangers) - int(np.sum(~is_free))
    return Score(len(named), sum(named), len(strangers), sum(strangers), missed, int(is_free.sum()))
