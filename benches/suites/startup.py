"""Import and first call, each in a fresh process"""

import functools
import tempfile
from collections.abc import Iterator

from ..probes import run_probe
from ..results import Figure, at_most, within
from ..session import CPU, Session

HEAVY_IMPORTS = "CuPy and torch among cubepack's imports"
CACHED_CALL = "{}, first call on cupy arrays, cached"
TARGETS = [
    within("import cubepack", 1.5, of="import numpy"),
    at_most(HEAVY_IMPORTS, 0),
    within(CACHED_CALL.format("cubepack"), 1.2, of=CACHED_CALL.format("cupy.RawKernel")),
    within(CACHED_CALL.format("cubepack.RawKernel"), 1.2, of=CACHED_CALL.format("cupy.RawKernel")),
]
LAUNCHERS = (("cubepack", "cupy"), ("cubepack.RawKernel", "cupy"), ("cupy.RawKernel", "cupy"), ("cubepack", "numpy"))


def _imports(repeats: int) -> Iterator[Figure]:
    # Installed packages have bytecode, so a checkout must be allowed to write its own.
    probe = functools.partial(run_probe, "import_time", PYTHONDONTWRITEBYTECODE="")
    rounds = [{module: probe(module) for module in ("cubepack", "numpy")} for _ in range(repeats)]
    for module in rounds[0]:
        yield Figure(f"import {module}", 1e3 * min(each[module][0] for each in rounds), "ms", CPU)
    yield Figure(HEAVY_IMPORTS, len(rounds[0]["cubepack"][1]), "modules", CPU)


def _cold_then_cached(launcher: str, library: str, repeats: int) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        # The driver's own cache would otherwise serve NVRTC in the cold run.
        settings = {"CUBEPACK_CACHE_DIR": cache, "CUPY_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        probe = functools.partial(run_probe, "first_call", launcher, library, **settings, PYTHONDONTWRITEBYTECODE="")
        return [probe(), min(probe() for _ in range(repeats))]


def run(session: Session) -> Iterator[Figure]:
    yield from _imports(2 if session.quick else 15)
    launchers = [each for each in LAUNCHERS if each[0] == "cubepack" or not session.quick]
    repeats = 1 if session.quick else 3
    # In turns, so that a busy spell falls on all of them.
    rounds = [{each: _cold_then_cached(*each, repeats) for each in launchers} for _ in range(repeats)]
    for launcher, library in launchers:
        label = session.label if library == "cupy" else CPU
        for k, state in enumerate(("cold", "cached")):
            seconds = min(each[launcher, library][k] for each in rounds)
            yield Figure(f"{launcher}, first call on {library} arrays, {state}", 1e3 * seconds, "ms", label)
