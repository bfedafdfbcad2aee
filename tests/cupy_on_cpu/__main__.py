"""Runs a command, and all that it starts, as if this machine had a GPU."""

import argparse
import os
import sys

from tests.cupy_on_cpu import installation

parser = argparse.ArgumentParser("python -m tests.cupy_on_cpu", description=__doc__)
parser.add_argument("--gb", type=float, help="the card's memory, 2 by default")
parser.add_argument("--costs", metavar="FILE", help="each process appends its account, as a line of JSON")
parser.add_argument("--reverse", action="store_true", help="run the threads and blocks of our kernels last to first")
parser.add_argument("command", nargs=argparse.REMAINDER, help="without one, the stand-in is only installed")
options = parser.parse_args()
try:
    environment = installation.environment(options.gb, options.costs, options.reverse)
except installation.UnavailableError as reason:
    sys.exit(str(reason))
if options.command:
    os.execvpe(options.command[0], options.command, environment)
