"""Python imports this at start-up when its folder is on PYTHONPATH, so workers get the stand-in too."""

import sys
from importlib import import_module
from pathlib import Path

# For this import alone, since the program's own path may hold another `tests`.
sys.path.insert(0, str(Path(__file__).parents[3]))
hooks = import_module("tests.cupy_on_cpu.hooks")
del sys.path[0]

hooks.watch_imports()
hooks.driver.start()
