"""Makes NVRTC cheaper, with the same PTX: one compilation serves every thread and process, and headers are reused."""

import tempfile
import threading

from tests.cupy_on_cpu import installation

_one_at_a_time = threading.Lock()


def share_compilations(program_class):
    compile_afresh = program_class.compile
    # Precompiled headers are good only in the process that made them.
    headers = tempfile.TemporaryDirectory(prefix="cupy-on-cpu-")

    def compile_once(program, options=(), log_stream=None):
        if program.name_expressions or log_stream or program.method != "ptx":
            return compile_afresh(program, options, log_stream)

        def make(path):
            with _one_at_a_time:
                path.write_bytes(compile_afresh(program, (*options, "--pch", f"--pch-dir={headers.name}"))[0])

        path = installation.CACHE / "nvrtc" / f"{installation.digest(program.src, options)}.ptx"
        return installation.made_once(path, make).read_bytes(), None

    program_class.compile = compile_once
