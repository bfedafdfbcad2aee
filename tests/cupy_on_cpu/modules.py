"""Loads PTX. Each kernel is compiled when it is first asked for, and kept for all processes under its content."""

import ctypes
import subprocess

from tests.cupy_on_cpu import installation, ptx
from tests.cupy_on_cpu.entry_points import entry_point, view

# A GPU fuses only where the PTX says so, and its integers wrap.
FLAGS = ["-w", "-pipe", "-mfma", "-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-fno-strict-aliasing"]
# Past this many characters of C, optimising takes longer than it saves.
LONGEST_OPTIMISED = 1_500_000
TRANSLATOR = [(installation.HERE / f"{name}.py").read_text() for name in ("modules", "ptx", "instructions", "operands")]
_VERSION = installation.digest(TRANSLATOR, installation.libraries().name)


class Kernel(ctypes.Structure):
    """As in native/kernel.h."""

    _fields_ = [
        ("run", ctypes.c_void_p),
        *((name, ctypes.c_char_p) for name in ("name", "parameter_sizes")),
        *((name, ctypes.c_int) for name in ("most_threads", "static_shared", "has_waits", "most_dynamic_shared")),
        *((name, ctypes.c_long) for name in ("launches", "instructions", "bytes")),
        ("seconds", ctypes.c_double),
    ]


loaded = []
kernels = {}


def _compile(source, library):
    level = "-O1" if len(source) < LONGEST_OPTIMISED else "-O0"
    runtime = installation.libraries() / "libruntime.so"
    command = ["gcc", level, *FLAGS, "-shared", "-fPIC", f"-I{installation.NATIVE}", "-xc", "-", "-xnone", runtime]
    done = subprocess.run([*command, "-lm", "-o", library], input=source, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"gcc refused a translated kernel: {done.stderr[:2000]}")


@entry_point("cuModuleLoadData", "pp")
def load_module(handle, image):
    text = ctypes.create_string_buffer(ctypes.string_at(image))
    loaded.append(text)
    view(handle, "u8")[...] = ctypes.addressof(text)


@entry_point("cuModuleGetFunction", "ppp")
def get_function(handle, module, name):
    text, name = ctypes.string_at(module).decode(), ctypes.string_at(name).decode()
    path = installation.CACHE / f"kernels-{_VERSION}" / f"{installation.digest(text, name)}.so"
    installation.made_once(path, lambda library: _compile(ptx.translate(text, name), library))
    kernels[path] = Kernel.in_dll(ctypes.CDLL(str(path)), "kernel")
    view(handle, "u8")[...] = ctypes.addressof(kernels[path])
