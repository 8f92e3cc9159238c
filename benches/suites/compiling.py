"""A raw kernel's first call, each in a fresh process"""

import importlib.util
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..probes import run_probe
from ..results import Figure, Note, at_most, within
from ..session import Session

COLD = "{}.RawKernel, cold, {}"
FULL, CUTE = "cubepack.RawKernel, cold, plain.cu, with a full cache", "cubepack.RawKernel, cached, with_cute.cu"
FILES = ("plain.cu", "with_cub.cu")
TARGETS = [
    *(within(COLD.format("cubepack", file), 1.2, of=COLD.format("cupy", file)) for file in FILES),
    within(FULL, 1.1, of=COLD.format("cubepack", FILES[0])),
    at_most(CUTE, 300, "ms"),
]


def _milliseconds(cache: str, library: str, *arguments: str) -> float:
    # The driver's own cache would otherwise serve NVRTC.
    settings = {"CUBEPACK_CACHE_DIR": cache, "CUPY_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
    return 1e3 * run_probe("raw_first_call", library, *arguments, **settings, PYTHONDONTWRITEBYTECODE="")


def _cold(library: str, file: str) -> float:
    with tempfile.TemporaryDirectory() as cache:
        return _milliseconds(cache, library, file)


def _cute(session: Session) -> Figure | Note:
    if not (cutlass := importlib.util.find_spec("cutlass_library")):
        return Note("the CuTe figure needs the nvidia-cutlass package")
    option = f"-I{Path(str(cutlass.origin)).parent / 'source' / 'include'}"
    with tempfile.TemporaryDirectory() as cache:
        try:
            times = [_milliseconds(cache, "cubepack", "with_cute.cu", option) for _ in range(4)]
        except subprocess.CalledProcessError:
            return Note("this CUTLASS does not compile with this CCCL")
    return Figure(CUTE, min(times[1:]), "ms", session.label)


def run(session: Session) -> Iterator[Figure | Note]:
    cases = [(library, file) for file in FILES[: 1 if session.quick else 2] for library in ("cubepack", "cupy")]
    times: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as full:
        for _ in range(600 if session.quick else 60_000):
            Path(full, f"{os.urandom(32).hex()}.kernel").write_bytes(b"an entry")
        for turn in range(1 if session.quick else 5):  # in turns, so that a busy spell falls on all of them
            for case in cases:
                times.setdefault(COLD.format(*case), []).append(_cold(*case))
            times.setdefault(FULL, []).append(_milliseconds(full, "cubepack", FILES[0], f"-DTURN={turn}"))
    yield from (Figure(name, min(each), "ms", session.label) for name, each in times.items())
    if not session.quick:
        yield _cute(session)
